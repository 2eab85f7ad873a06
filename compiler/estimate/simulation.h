// When each task of a step runs on a cluster. Estimates and traces are both read from this.
#ifndef APCC_COMPILER_ESTIMATE_SIMULATION_H_
#define APCC_COMPILER_ESTIMATE_SIMULATION_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "compiler/estimate/estimate.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/timeline.h"

namespace apcc {

// Its parts point to each other, so it can be moved but not copied.
struct SimulatedStep {
  plan::RankClasses classes;
  // These three have an entry for each class.
  std::vector<plan::RankProgram> programs;
  std::vector<plan::Timeline> timelines;
  struct Busy {
    // For how long at least one kernel runs, and at least one instruction of any kind.
    double kernels = 0;
    double all = 0;
    auto operator<=>(const Busy&) const = default;
  };
  std::vector<Busy> busy;
  // Each run alone, from time 0.
  absl::flat_hash_map<const plan::Passage*, plan::Timeline> passages;
  double seconds = 0;
};

// Fails as EstimatePlan does.
absl::StatusOr<SimulatedStep> SimulateStep(const plan::Plan& plan, const Cluster& cluster,
                                           const EstimateOptions& options);
// Times the step again, on a cluster that has the same nodes and switches but other figures.
absl::Status TimeStep(const plan::Plan& plan, const Cluster& cluster,
                      const EstimateOptions& options, SimulatedStep& step);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_SIMULATION_H_
