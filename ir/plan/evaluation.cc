#include "ir/plan/evaluation.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "support/errors.h"
#include "support/rounding.h"

namespace apcc::plan {
namespace {

// No kernel asks for more.
constexpr int64_t kAlignment = 256;

int64_t AlignedEnd(const proto::Buffer& buffer) {
  const int64_t end = buffer.offset() + buffer.bytes() * std::max(buffer.slots(), 1);
  return RoundUp(end, kAlignment);
}

}  // namespace

absl::StatusOr<Plan> EvaluationOf(const Plan& training) {
  if (!training.message().has_evaluation()) {
    return Invalid(
        training.message().has_loss()
            ? "this training plan has no evaluation program; compile it again, without "
              "--no-evaluation"
            : "the plan does not train, so it has no evaluation program; compile with --optimizer");
  }
  absl::StatusOr<Plan> evaluation = Plan::Create(training.message().evaluation());
  if (evaluation.ok()) return evaluation;
  return Invalid("in its evaluation program, ", evaluation.status().message());
}

absl::StatusOr<Plan> EvaluationAlone(const Plan& training) {
  ABSL_ASSIGN_OR_RETURN(const Plan stored, EvaluationOf(training));
  const proto::Plan& outer = training.message();
  proto::Plan message = stored.message();
  const std::vector<std::optional<int>> shared = SharedTensors(outer, message);
  for (int i = 0; i < message.tensors_size(); ++i) {
    if (!shared[i]) continue;
    *message.mutable_tensors(i)->mutable_source() = outer.tensors(*shared[i]).source();
    *message.mutable_tensors(i)->mutable_aliases() = outer.tensors(*shared[i]).aliases();
  }
  for (proto::Stage& stage : *message.mutable_stages()) {
    auto& buffers = *stage.mutable_buffers();
    stage.set_arena_bytes(CloseGaps({buffers.pointer_begin(), buffers.pointer_end()}));
  }
  *message.mutable_cluster() = outer.cluster();
  *message.mutable_job() = outer.job();
  message.mutable_job()->clear_optimizer();
  if (message.has_loss()) message.mutable_job()->set_loss(message.tensors(message.loss()).name());
  message.clear_loss();
  return Plan::Create(std::move(message));
}

std::vector<std::optional<int>> SharedTensors(const proto::Plan& training,
                                              const proto::Plan& evaluation) {
  // A buffer that nothing assigns has a copy on each mesh that reads it.
  const auto key = [](const proto::Plan& plan, const proto::Tensor& tensor) {
    const bool is_buffer = tensor.role() == proto::Tensor::BUFFER;
    return std::tuple<std::string_view, int, int>(
        tensor.name(), tensor.role(), is_buffer ? plan.shardings(tensor.sharding()).mesh() : 0);
  };
  absl::flat_hash_map<std::tuple<std::string_view, int, int>, int> lasting;
  for (int i = 0; i < training.tensors_size(); ++i) {
    const proto::Tensor& tensor = training.tensors(i);
    if (tensor.role() == proto::Tensor::INPUT || tensor.role() == proto::Tensor::OUTPUT) continue;
    lasting[key(training, tensor)] = i;
  }
  std::vector<std::optional<int>> shared;
  for (const proto::Tensor& tensor : evaluation.tensors()) {
    const auto found = lasting.find(key(evaluation, tensor));
    shared.push_back(found == lasting.end() ? std::nullopt : std::optional(found->second));
  }
  return shared;
}

std::vector<Call> AppendEvaluation(RankProgram evaluation, RankProgram& training) {
  const auto first_buffer = static_cast<int>(training.buffers.size());
  for (Buffer& buffer : evaluation.buffers) {
    // It would count in another plan's tensors.
    buffer.tensor.reset();
    training.buffers.push_back(std::move(buffer));
  }
  for (Call& call : evaluation.schedule) call.section += static_cast<int>(training.sections.size());
  for (Section& section : evaluation.sections) {
    for (Instruction& instruction : section.instructions) {
      for (View& view : instruction.inputs) view.buffer += first_buffer;
      for (View& view : instruction.outputs) view.buffer += first_buffer;
    }
    training.sections.push_back(std::move(section));
  }
  training.streams = std::max(training.streams, evaluation.streams);
  training.events = std::max(training.events, evaluation.events);
  return std::move(evaluation.schedule);
}

int64_t CloseGaps(std::vector<proto::Buffer*> buffers) {
  std::ranges::sort(buffers, {}, &proto::Buffer::offset);
  // Both count in the arena as it was.
  int64_t end = 0;
  int64_t unused = 0;
  for (proto::Buffer* buffer : buffers) {
    unused += std::max<int64_t>(buffer->offset() / kAlignment * kAlignment - end, 0);
    end = std::max(end, AlignedEnd(*buffer));
    buffer->set_offset(buffer->offset() - unused);
  }
  return end - unused;
}

}  // namespace apcc::plan
