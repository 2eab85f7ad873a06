// Explains a plan's peak memory. EstimatePlan has the peak itself and whether it fits, and does
// none of this.
//
//   ABSL_ASSIGN_OR_RETURN(const MemoryEstimate memory, ExplainMemory(plan, cluster));
//   const int64_t activations = memory.Fullest().at_peak[MemoryKind::kActivations];
//
// For one rank's bytes over the step, see live_bytes.h.
#ifndef APCC_COMPILER_ESTIMATE_MEMORY_H_
#define APCC_COMPILER_ESTIMATE_MEMORY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/estimate/live_bytes.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"

namespace apcc {

// Like values of repeated layers and of micro-batches in flight, as in "h.{0..11}.mlp.weight".
struct LiveValues {
  std::string name;
  std::string module;
  MemoryKind kind = MemoryKind::kWorkspace;
  int64_t count = 0;
  // Of all of them.
  int64_t bytes = 0;
};

// All ranks of a stage have the same arena.
struct StageMemory {
  int stage = 0;
  // The first of the stage's ranks whose device has the least memory, and that memory.
  int64_t rank = 0;
  int64_t device_bytes = 0;

  int64_t arena_bytes = 0;
  MemoryBytes at_peak;
  // When that is: in which section, and at the instruction of which node. The last two may be
  // empty.
  Moment peak;
  std::string peak_section;
  std::string peak_name;
  std::string peak_module;
  // The largest first. They add up to `at_peak`.
  std::vector<LiveValues> live;

  // Alignment, and the gaps between the buffers that are live at the peak.
  int64_t UnusedBytes() const { return arena_bytes - at_peak.Total(); }
  // Positive if it does not fit.
  int64_t ExcessBytes() const { return arena_bytes - device_bytes; }
};

// A change to the job, and what it is expected to do.
struct MemoryAdvice {
  // As in "--zero 3".
  std::string flags;
  int64_t peak_bytes = 0;
  int64_t saved_bytes = 0;
  bool fits = false;
};

struct MemoryEstimate {
  // The stage with the largest arena, which is Estimate::peak_memory_bytes.
  const StageMemory& Fullest() const;
  // The stage that is furthest over its device's memory, or nearest to it.
  const StageMemory& Tightest() const;

  std::vector<StageMemory> stages;
  // Only for a plan that does not fit. Single flags, of which the first saves most. If none is
  // enough, the last entry combines several.
  std::vector<MemoryAdvice> advice;
};

// The cluster must have a device for each rank.
absl::StatusOr<MemoryEstimate> ExplainMemory(const plan::Plan& plan, const Cluster& cluster);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_MEMORY_H_
