#include "examples/executor/executor.h"

#include <algorithm>
#include <future>

#include "absl/status/status_macros.h"
#include "examples/executor/kernels.h"

namespace executor {

namespace api = apcc::api;

absl::Status Executor::StartUp() {
  for (int64_t r = 0; r < plan_.world_size(); ++r) {
    Rank& rank = ranks_.emplace_back();
    ABSL_ASSIGN_OR_RETURN(rank.program, plan_.ProgramOf(r));
    ABSL_ASSIGN_OR_RETURN(rank.starting_shards, plan_.StartingShards(r));
    if (!std::ranges::all_of(rank.program.buffers, IsSupported, &api::Buffer::type)) {
      return absl::UnimplementedError("there are no kernels for types of under 32 bits");
    }
    rank.arena.resize(rank.program.arena_bytes);
  }
  return OnEveryRank([&](Rank& rank) { return Run(rank, rank.program.startup, {}); });
}

absl::StatusOr<double> Executor::Step(const std::map<std::string, api::Tensor>& inputs) {
  ABSL_RETURN_IF_ERROR(OnEveryRank([&](Rank& rank) -> absl::Status {
    ABSL_RETURN_IF_ERROR(WriteInputs(rank, inputs));
    for (const api::Call& call : rank.program.schedule) {
      ABSL_RETURN_IF_ERROR(Run(rank, rank.program.sections[call.section].instructions, call));
    }
    return absl::OkStatus();
  }));
  for (Rank& rank : ranks_) {
    for (const api::Buffer& buffer : rank.program.buffers) {
      if (!buffer.tensor || !plan_.tensors()[*buffer.tensor].is_loss) continue;
      return Array(rank.arena.data(), buffer, {.type = buffer.type}, 0).Get(0);
    }
  }
  return absl::InvalidArgumentError("the plan has no loss");
}

absl::Status Executor::OnEveryRank(const std::function<absl::Status(Rank&)>& work) {
  std::vector<std::future<absl::Status>> results;
  results.reserve(ranks_.size());
  for (Rank& rank : ranks_) {
    results.push_back(std::async(std::launch::async, [&] {
      absl::Status status = work(rank);
      if (!status.ok()) network_.Abort();
      return status;
    }));
  }
  absl::Status cause;
  for (auto& result : results) {
    const absl::Status status = result.get();
    if (!status.ok() && (cause.ok() || absl::IsCancelled(cause))) cause = status;
  }
  return cause;
}

absl::Status Executor::Run(Rank& rank, const std::vector<api::Instruction>& instructions,
                           const api::Call& call) {
  for (const api::Instruction& instruction : instructions) {
    auto bind = [&](const api::View& view) {
      return Array(rank.arena.data(), rank.program.buffers[view.buffer], view, call.slot);
    };
    Operands operands;
    std::ranges::transform(instruction.inputs, std::back_inserter(operands.in), bind);
    std::ranges::transform(instruction.outputs, std::back_inserter(operands.out), bind);

    const api::Operation& operation = instruction.operation;
    if (const auto* load = std::get_if<api::op::Load>(&operation)) {
      if (load->on_this_rank)
        std::ranges::copy(rank.starting_shards.at(load->tensor).bytes, operands.out[0].bytes());
    } else if (const auto* collective = std::get_if<api::op::Collective>(&operation)) {
      ABSL_RETURN_IF_ERROR(network_.Run(rank.program.rank, *collective, operands));
    } else if (!std::holds_alternative<api::op::Wait>(operation)) {
      ABSL_RETURN_IF_ERROR(RunKernel(operation, operands, call.microbatch))
          << "in " << instruction.id;
    }
  }
  return absl::OkStatus();
}

absl::Status Executor::WriteInputs(Rank& rank,
                                   const std::map<std::string, api::Tensor>& inputs) const {
  for (const api::Buffer& buffer : rank.program.buffers) {
    if (!buffer.tensor) continue;
    const api::TensorInfo& tensor = plan_.tensors()[*buffer.tensor];
    if (tensor.role != api::TensorInfo::Role::kInput) continue;
    const int64_t width = tensor.type.bits / 8;
    const auto given = inputs.find(tensor.name);
    if (given == inputs.end() || std::ssize(given->second.bytes) != CountOf(tensor.shape) * width) {
      return absl::InvalidArgumentError("the input " + tensor.name +
                                        " is missing or of another size");
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<api::Stretch> stretches,
                          plan_.StretchesOf(*buffer.tensor, rank.program.rank));
    char* next = rank.arena.data() + buffer.offset;
    for (const api::Stretch& stretch : stretches) {
      next = std::copy_n(&given->second.bytes[stretch.first * width], stretch.count * width, next);
    }
  }
  return absl::OkStatus();
}

}  // namespace executor
