// Training and evaluation take turns in one arena. Each is verified alone, which shows that neither
// expects anything of a buffer without a tensor. What is left to show is that evaluation finds
// training's tensors where it looks for them, and changes none.
#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "ir/plan/evaluation.h"
#include "ir/plan/verifier_rules.h"
#include "support/names/names.h"

namespace apcc::plan {
namespace {

using Shared = std::vector<std::optional<int>>;

int64_t EndOf(const proto::Buffer& buffer) {
  return buffer.offset() + buffer.bytes() * std::max(buffer.slots(), 1);
}

absl::Status VerifyOutline(const Plan& training, const Plan& evaluation) {
  const proto::Plan& outer = training.message();
  const proto::Plan& inner = evaluation.message();
  if (inner.has_evaluation()) return Violation("it has an evaluation program of its own");
  if (!outer.has_loss() || !inner.has_loss() ||
      outer.tensors(outer.loss()).name() != inner.tensors(inner.loss()).name()) {
    return Violation("its loss is not training's");
  }
  if (training.meshes() != evaluation.meshes()) return Violation("its meshes are not training's");
  const auto same_meshes = [](const proto::Stage& a, const proto::Stage& b) {
    return std::ranges::equal(a.meshes(), b.meshes());
  };
  if (!std::ranges::equal(outer.stages(), inner.stages(), same_meshes)) {
    return Violation("its stages are not training's");
  }
  return absl::OkStatus();
}

absl::Status VerifyTensors(const Plan& training, const Plan& evaluation, const Shared& shared) {
  for (int i = 0; i < std::ssize(shared); ++i) {
    const proto::Tensor& tensor = evaluation.message().tensors(i);
    if (!IsLasting(tensor)) continue;
    if (!shared[i]) return Violation("training has no tensor ", Quoted(tensor.name()));
    const proto::Tensor& original = training.message().tensors(*shared[i]);
    if (tensor.type() != original.type()) {
      return Violation("tensor ", Quoted(tensor.name()), " is ", TypeName(tensor.type()), ", but ",
                       TypeName(original.type()), " in training");
    }
    if (evaluation.shardings()[tensor.sharding()] != training.shardings()[original.sharding()]) {
      return Violation("tensor ", Quoted(tensor.name()), " has another layout than in training");
    }
  }
  return absl::OkStatus();
}

bool HoldsInput(const Plan& plan, const proto::Buffer& buffer) {
  return buffer.has_tensor() &&
         plan.message().tensors(buffer.tensor()).role() == proto::Tensor::INPUT;
}

absl::Status VerifyArena(const Plan& outer, const Plan& inner, int stage, const Shared& shared) {
  const proto::Stage& training = outer.message().stages(stage);
  const proto::Stage& evaluation = inner.message().stages(stage);
  // Both programs are given their inputs just before they run.
  const auto borrows_input = [&](const proto::Buffer& buffer) {
    return HoldsInput(inner, buffer) &&
           std::ranges::any_of(training.buffers(), [&](const auto& lent) {
             return HoldsInput(outer, lent) && lent.offset() == buffer.offset() &&
                    EndOf(buffer) <= EndOf(lent);
           });
  };
  if (evaluation.arena_bytes() > training.arena_bytes()) {
    return Violation("it needs an arena of ", evaluation.arena_bytes(),
                     " bytes, but training's has ", training.arena_bytes());
  }
  absl::flat_hash_map<int, const proto::Buffer*> holders;
  for (const proto::Buffer& buffer : training.buffers()) {
    if (buffer.has_tensor()) holders[buffer.tensor()] = &buffer;
  }
  // The one range that holds all of evaluation's own buffers.
  int64_t begin = std::numeric_limits<int64_t>::max();
  int64_t end = 0;
  for (const proto::Buffer& buffer : evaluation.buffers()) {
    if (buffer.has_tensor() && shared[buffer.tensor()]) {
      const auto holder = holders.find(*shared[buffer.tensor()]);
      if (holder == holders.end() || holder->second->offset() != buffer.offset()) {
        return Violation("buffer ", Quoted(buffer.name()),
                         " is not where training keeps its tensor");
      }
    } else if (buffer.bytes() > 0 && !borrows_input(buffer)) {
      begin = std::min(begin, buffer.offset());
      end = std::max(end, EndOf(buffer));
    }
  }
  for (const proto::Buffer& buffer : training.buffers()) {
    if (buffer.has_tensor() && std::max(begin, buffer.offset()) < std::min(end, EndOf(buffer))) {
      return Violation("it works in bytes ", begin, " to ", end, ", where training keeps buffer ",
                       Quoted(buffer.name()));
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyOnlyReads(const proto::Stage& evaluation, const Shared& shared) {
  for (const proto::Section& section : evaluation.sections()) {
    for (const proto::Instruction& instruction : section.instructions()) {
      for (const proto::View& view : instruction.outputs()) {
        const proto::Buffer& buffer = evaluation.buffers(view.buffer());
        if (buffer.has_tensor() && shared[buffer.tensor()]) {
          return Violation("it writes buffer ", Quoted(buffer.name()), ", which is training's");
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::flat_hash_set<int> ChannelsOf(const proto::Plan& plan) {
  absl::flat_hash_set<int> channels;
  const auto add = [&](const auto& instructions) {
    for (const proto::Instruction& instruction : instructions) {
      if (instruction.has_collective()) channels.insert(instruction.collective().channel());
    }
  };
  for (const proto::Stage& stage : plan.stages()) {
    add(stage.startup());
    for (const proto::Section& section : stage.sections()) add(section.instructions());
  }
  return channels;
}

}  // namespace

absl::Status VerifySharing(const Plan& training, const Plan& evaluation) {
  ABSL_RETURN_IF_ERROR(VerifyOutline(training, evaluation));
  const Shared shared = SharedTensors(training.message(), evaluation.message());
  ABSL_RETURN_IF_ERROR(VerifyTensors(training, evaluation, shared));
  for (int i = 0; i < training.message().stages_size(); ++i) {
    const proto::Stage& stage = evaluation.message().stages(i);
    ABSL_RETURN_IF_ERROR(VerifyArena(training, evaluation, i, shared));
    ABSL_RETURN_IF_ERROR(VerifyOnlyReads(stage, shared));
  }
  const absl::flat_hash_set<int> taken = ChannelsOf(training.message());
  if (std::ranges::any_of(ChannelsOf(evaluation.message()),
                          [&](int channel) { return taken.contains(channel); })) {
    return Violation("it uses a channel of training's");
  }
  return absl::OkStatus();
}

}  // namespace apcc::plan
