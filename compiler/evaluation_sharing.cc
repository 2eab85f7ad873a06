#include "compiler/evaluation_sharing.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/largest_arena.h"
#include "ir/plan/evaluation.h"
#include "passes/memory/arena.h"
#include "support/names/names.h"
#include "support/rounding.h"

namespace apcc {
namespace {

using Shared = std::vector<std::optional<int>>;

bool IsLasting(const proto::Tensor& tensor) {
  return tensor.role() != proto::Tensor::INPUT && tensor.role() != proto::Tensor::OUTPUT;
}

bool IsConstant(const proto::Tensor& tensor) { return tensor.role() == proto::Tensor::CONSTANT; }

bool HoldsLasting(const proto::Plan& plan, const proto::Buffer& buffer) {
  return buffer.has_tensor() && IsLasting(plan.tensors(buffer.tensor()));
}

int64_t Aligned(int64_t bytes) { return RoundUp(bytes, kArenaAlignment); }

// Equal for tensors of either plan whose shards are alike.
std::pair<int, std::string> FormOf(const proto::Plan& plan, const proto::Tensor& tensor) {
  return {tensor.type(), plan.shardings(tensor.sharding()).SerializeAsString()};
}

// Moves evaluation's own buffers above all of training's tensors, and returns where they end.
int64_t PlaceOwnBuffers(const proto::Stage& training, const std::vector<proto::Buffer*>& own) {
  int64_t first_free = 0;
  for (const proto::Buffer& buffer : training.buffers()) {
    if (buffer.has_tensor()) {
      first_free = std::max(first_free, Aligned(buffer.offset() + buffer.bytes()));
    }
  }
  const int64_t bytes = plan::CloseGaps(own);
  for (proto::Buffer* buffer : own) buffer->set_offset(first_free + buffer->offset());
  return first_free + bytes;
}

// The buffer of `stage` that training takes the same input in, if there is one.
const proto::Buffer* FindSameInput(const proto::Plan& training, const proto::Stage& stage,
                                   const proto::Plan& evaluation, const proto::Buffer& buffer) {
  if (!buffer.has_tensor()) return nullptr;
  const proto::Tensor& input = evaluation.tensors(buffer.tensor());
  if (input.role() != proto::Tensor::INPUT) return nullptr;
  for (const proto::Buffer& other : stage.buffers()) {
    if (!other.has_tensor()) continue;
    const proto::Tensor& tensor = training.tensors(other.tensor());
    if (tensor.role() == input.role() && tensor.name() == input.name() &&
        FormOf(training, tensor) == FormOf(evaluation, input)) {
      return &other;
    }
  }
  return nullptr;
}

// Puts the inputs among `all` into training's, and returns the buffers that still need a place.
std::vector<proto::Buffer*> OwnBuffers(const proto::Plan& training, const proto::Stage& stage,
                                       const proto::Plan& evaluation,
                                       google::protobuf::RepeatedPtrField<proto::Buffer>& all) {
  std::vector<proto::Buffer*> own;
  for (proto::Buffer& buffer : all) {
    if (const proto::Buffer* same = FindSameInput(training, stage, evaluation, buffer)) {
      buffer.set_offset(same->offset());
    } else if (!HoldsLasting(evaluation, buffer)) {
      own.push_back(&buffer);
    }
  }
  return own;
}

// Each plan numbers its constants. Gives evaluation's the names of training's equal ones, and adds
// the others to training's tensors.
void MergeConstants(proto::Plan& evaluation, proto::Plan& training) {
  using Key = std::pair<std::pair<int, std::string>, std::string_view>;
  const auto key = [](const proto::Plan& plan, const proto::Tensor& tensor) {
    return Key(FormOf(plan, tensor), tensor.source().values().raw());
  };
  absl::flat_hash_map<Key, std::string> names;
  for (const proto::Tensor& tensor : training.tensors()) {
    if (IsConstant(tensor)) names[key(training, tensor)] = tensor.name();
  }
  for (proto::Tensor& tensor : *evaluation.mutable_tensors()) {
    if (!IsConstant(tensor)) continue;
    if (auto equal = names.extract(key(evaluation, tensor))) {
      tensor.set_name(equal.mapped());
      continue;
    }
    tensor.set_name(absl::StrCat("evaluation:", tensor.name()));
    proto::Tensor& added = *training.add_tensors();
    added = tensor;
    added.set_sharding(training.shardings_size());
    *training.add_shardings() = evaluation.shardings(tensor.sharding());
  }
}

// Gives `stage` a buffer for a constant at the end of its arena, and fills it as `load` does
// evaluation's. Returns the offset.
int64_t AdoptConstant(const proto::Plan& evaluation, proto::Buffer buffer, proto::Instruction load,
                      int tensor, proto::Plan& training, proto::Stage& stage) {
  buffer.set_tensor(tensor);
  buffer.set_offset(stage.arena_bytes());
  stage.set_arena_bytes(stage.arena_bytes() + Aligned(buffer.bytes()));

  load.mutable_load()->set_tensor(tensor);
  *training.add_origins() = evaluation.origins(load.origin());
  load.set_origin(training.origins_size() - 1);
  proto::View& view = *load.mutable_outputs(0);
  view.set_buffer(stage.buffers_size());
  for (auto* sizes : {view.mutable_offset(), view.mutable_shape(), view.mutable_strides()}) {
    for (proto::Size& size : *sizes) {
      for (int& extent : *size.mutable_extents()) {
        *training.add_extents() = evaluation.extents(extent);
        extent = training.extents_size() - 1;
      }
    }
  }
  *stage.add_startup() = std::move(load);
  *stage.add_buffers() = buffer;
  return buffer.offset();
}

void ShareArena(int index, const Shared& shared, proto::Plan& evaluation, proto::Plan& training) {
  proto::Stage& outer = *training.mutable_stages(index);
  proto::Stage& inner = *evaluation.mutable_stages(index);
  const int64_t end =
      PlaceOwnBuffers(outer, OwnBuffers(training, outer, evaluation, *inner.mutable_buffers()));
  outer.set_arena_bytes(std::max(outer.arena_bytes(), end));

  absl::flat_hash_map<int, int64_t> offsets;
  for (const proto::Buffer& buffer : outer.buffers()) {
    if (buffer.has_tensor()) offsets[buffer.tensor()] = buffer.offset();
  }
  for (const proto::Instruction& load : inner.startup()) {
    if (!load.has_load()) continue;
    proto::Buffer& buffer = *inner.mutable_buffers(load.outputs(0).buffer());
    const int tensor = shared[buffer.tensor()].value();
    buffer.set_name(training.tensors(tensor).name());
    const auto known = offsets.find(tensor);
    buffer.set_offset(known != offsets.end()
                          ? known->second
                          : AdoptConstant(evaluation, buffer, load, tensor, training, outer));
  }
  inner.set_arena_bytes(outer.arena_bytes());
}

std::vector<proto::Collective*> CollectivesOf(proto::Plan& plan) {
  std::vector<proto::Collective*> collectives;
  const auto add = [&](auto& instructions) {
    for (proto::Instruction& instruction : instructions) {
      if (instruction.has_collective()) collectives.push_back(instruction.mutable_collective());
    }
  };
  for (proto::Stage& stage : *plan.mutable_stages()) {
    add(*stage.mutable_startup());
    for (proto::Section& section : *stage.mutable_sections()) add(*section.mutable_instructions());
  }
  return collectives;
}

void SeparateChannels(proto::Plan& evaluation, proto::Plan& training) {
  int first_free = 0;
  for (const proto::Collective* collective : CollectivesOf(training)) {
    first_free = std::max(first_free, collective->channel() + 1);
  }
  for (proto::Collective* collective : CollectivesOf(evaluation)) {
    collective->set_channel(first_free + collective->channel());
  }
}

}  // namespace

absl::Status CheckCanShare(const proto::Plan& training, const proto::Plan& evaluation) {
  const Shared shared = plan::SharedTensors(training, evaluation);
  for (int i = 0; i < evaluation.tensors_size(); ++i) {
    const proto::Tensor& tensor = evaluation.tensors(i);
    if (!IsLasting(tensor) || IsConstant(tensor)) continue;
    if (!shared[i] ||
        FormOf(evaluation, tensor) != FormOf(training, training.tensors(*shared[i]))) {
      return absl::InternalError(
          absl::StrCat(Quoted(tensor.name()), " would not be stored as it is in training"));
    }
  }
  return absl::OkStatus();
}

int64_t PeakGrowth(const proto::Plan& training, const proto::Plan& evaluation) {
  int64_t needed = 0;
  for (int i = 0; i < training.stages_size(); ++i) {
    auto buffers = evaluation.stages(i).buffers();
    needed = std::max(
        needed, PlaceOwnBuffers(training.stages(i),
                                OwnBuffers(training, training.stages(i), evaluation, buffers)));
  }
  return std::max<int64_t>(needed - LargestArena(training), 0);
}

void NestEvaluation(proto::Plan evaluation, proto::Plan& training) {
  MergeConstants(evaluation, training);
  const Shared shared = plan::SharedTensors(training, evaluation);
  for (int i = 0; i < training.stages_size(); ++i) ShareArena(i, shared, evaluation, training);
  for (proto::Tensor& tensor : *evaluation.mutable_tensors()) {
    tensor.clear_source();
    tensor.clear_aliases();
  }
  SeparateChannels(evaluation, training);
  *training.mutable_evaluation() = std::move(evaluation);
}

}  // namespace apcc
