// What a rank holds in its arena during a step: each value, what it is for, and when it is live.
// All of it is read from the instructions, so any plan that verifies can be explained.
#ifndef APCC_COMPILER_ESTIMATE_HELD_VALUES_H_
#define APCC_COMPILER_ESTIMATE_HELD_VALUES_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/plan/plan.h"

namespace apcc {

enum class MemoryKind : uint8_t {
  // As stored, with the model's buffers, and the copies that a rank casts from them.
  kParameters,
  // Of parameters.
  kGradients,
  kOptimizerState,
  // Inputs, and what the forward pass makes or the backward pass makes again.
  kActivations,
  // Copies of parameters that came from other ranks.
  kGatheredWeights,
  // What exists only to be sent, or has just arrived.
  kCommunication,
  // The gradients of activations, the update's temporaries, and constants.
  kWorkspace,
};
inline constexpr std::array kMemoryKinds = {
    MemoryKind::kParameters,  MemoryKind::kGradients,       MemoryKind::kOptimizerState,
    MemoryKind::kActivations, MemoryKind::kGatheredWeights, MemoryKind::kCommunication,
    MemoryKind::kWorkspace};

// "parameters", "optimizer_state".
std::string_view MemoryKindName(MemoryKind kind);

enum class StepPart : uint8_t { kForward, kRecomputed, kBackward, kUpdate };

// "forward", "recomputed".
std::string_view StepPartName(StepPart part);

// An instruction of one call of the schedule.
struct Moment {
  int call = 0;
  int instruction = 0;
  auto operator<=>(const Moment&) const = default;
};

// A buffer holds several values in turn if results are written over operands.
struct HeldValue {
  MemoryKind kind = MemoryKind::kWorkspace;
  // That of its tensor, or else of the node that it comes from.
  std::string name;
  std::string module;
  // In Plan.tensors: what it is, or the parameter of which it is a copy or the gradient.
  std::optional<int> tensor;
  // Whether it is a parameter's gradient, even if it counts as communication.
  bool is_gradient = false;
  // None for a tensor that lasts from step to step.
  std::optional<StepPart> made_in;

  int buffer = 0;
  ElementType type = proto::F32;
  // Of the stage's largest shard, for which every rank of the stage has room.
  int64_t bytes = 0;
  // It took its memory over from an operand.
  bool in_place = false;

  // Live from `first` to `last`, both included. Work on another stream counts from when it may
  // start until compute has waited for it. `last.instruction` may be -1.
  Moment first;
  Moment last;
  // Every call of the section of `first` makes one, and every call of that of `last` frees one.
  // The two moments are those of the first micro-batch.
  bool repeats = false;
};

struct HeldValues {
  // For each view of an instruction, an index in `values`.
  struct Use {
    absl::InlinedVector<int, 4> reads;
    absl::InlinedVector<int, 4> writes;
    // A transfer between stages has that of what it moves.
    StepPart part = StepPart::kForward;
  };

  // Takes time in proportion to the calls and the sections, not to their product.
  static HeldValues Of(const plan::Plan& plan, const plan::RankProgram& program);

  std::vector<HeldValue> values;
  // By section, then by instruction. Empty for a section that is never called.
  std::vector<std::vector<Use>> uses;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_HELD_VALUES_H_
