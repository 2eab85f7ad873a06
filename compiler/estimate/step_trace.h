// When things happen in an estimated step, from the simulation that gives the estimate.
//
//   ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
//   const int64_t rank = step.classes().representatives[0];
//   const StepTrace::Sums sums = step.SumsOf(rank);
#ifndef APCC_COMPILER_ESTIMATE_STEP_TRACE_H_
#define APCC_COMPILER_ESTIMATE_STEP_TRACE_H_

#include <cmath>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/estimate/estimate.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"
#include "ir/plan/rank_classes.h"
#include "ir/plan/trace.h"

namespace apcc {

struct SimulatedStep;

// Immutable and cheap to copy. A `rank` is any below the plan's world size. It has the times of its
// class.
class StepTrace {
 public:
  // All the executions of one instruction in the step. Zero for a wait.
  struct Sum {
    int64_t executions = 0;
    double seconds = 0;
    // Its part of the step. A moment belongs to the kernels that run in it, or if there are none,
    // to the collectives. So these add up to the time in which the rank does not wait.
    double exposed_seconds = 0;
  };
  // By section, then by instruction.
  using Sums = std::vector<std::vector<Sum>>;

  // Fails as EstimatePlan does.
  static absl::StatusOr<StepTrace> Simulate(const plan::Plan& plan, const Cluster& cluster,
                                            const EstimateOptions& options = {});

  double step_seconds() const;
  const plan::RankClasses& classes() const;
  // The program of the rank that stands for `rank`.
  const plan::RankProgram& ProgramOf(int64_t rank) const;
  // The representative that computes longest, which Estimate::compute_seconds describes.
  int64_t BusiestRank() const;
  // The same for each stage, ascending. Of more stages than `most`, at least 2, some are left out,
  // evenly.
  std::vector<int64_t> BusiestOfStages(int64_t most) const;

  // These two take time in proportion to the calls and the sections, not to their product.
  Sums SumsOf(int64_t rank) const;
  // A section that is called once has a span on each side of a pause of over `longest_pause`.
  std::vector<plan::CallSpan> CallsOf(int64_t rank, double longest_pause = INFINITY) const;

  // Every execution, with the program of `rank` itself.
  absl::StatusOr<plan::RankTrace> EventsOf(int64_t rank) const;

 private:
  StepTrace(plan::Plan plan, std::shared_ptr<const SimulatedStep> step)
      : plan_(std::move(plan)), step_(std::move(step)) {}

  plan::Plan plan_;
  std::shared_ptr<const SimulatedStep> step_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_STEP_TRACE_H_
