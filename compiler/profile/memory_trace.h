// A rank's memory, call by call through the forward and the backward pass.
#ifndef APCC_COMPILER_PROFILE_MEMORY_TRACE_H_
#define APCC_COMPILER_PROFILE_MEMORY_TRACE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/profile/calls.h"
#include "compiler/profile/value_layouts.h"
#include "ir/plan/plan.h"

namespace apcc::profile {

// All bytes are the rank's own, for one micro-batch.
struct MemoryTrace {
  enum class Pass : uint8_t { kForward, kBackward, kWeightGradient };

  struct Row {
    Pass pass = Pass::kForward;
    // In TracedModel::calls, and as that says.
    int call = 0;
    int module = 0;
    bool is_leaf = true;
    // Of those that it reads, as they are stored.
    int64_t parameter_bytes = 0;
    // As the model is written: its results, or in the backward pass its operands' gradients.
    int64_t produced_bytes = 0;
    // In the plan: the buffers that its instructions begin to use, other than gathered weights.
    int64_t allocated_bytes = 0;
    // All that is in use before its instructions, during the fullest of them, and after them.
    int64_t before_bytes = 0;
    int64_t peak_bytes = 0;
    int64_t after_bytes = 0;
    // The weights that are all-gathered for it, and the most of all such that are live meanwhile.
    int64_t gathered_bytes = 0;
    int64_t gathered_live_bytes = 0;
  };

  int64_t rank = 0;
  // The one during whose calls the most is in use.
  int microbatch = 0;
  std::vector<Row> rows;

  // The most that is in use in the whole step, and the arena that holds it.
  int64_t peak_bytes = 0;
  int64_t arena_bytes = 0;
  // Sums over the rows. A tied parameter counts once.
  int64_t parameter_bytes = 0;
  int64_t activation_bytes = 0;
  int64_t between_leaves_bytes = 0;
  int64_t gathered_forward_bytes = 0;
  int64_t gathered_backward_bytes = 0;

  // In `rows`: the forward calls that produce the most, largest first.
  std::vector<int> top_producers;
  // In `rows`: where segments should begin, if the backward pass is to compute each again.
  std::vector<int> reset_points;
  // The largest segment's activations, with the inputs of all.
  int64_t reset_bytes = 0;
};

struct TracedModel {
  const plan::Plan& plan;
  const ModelFacts& facts;
  const ValueLayouts& layouts;
  const ModuleTree& tree;
  absl::Span<const ModuleCall> calls;
};

// Ignored modules have no rows, and count in no sum.
absl::StatusOr<MemoryTrace> TraceMemory(const TracedModel& model, int64_t rank, int top_producers);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_MEMORY_TRACE_H_
