// What a training step says about itself, from the plan's `statistic` outputs.
#ifndef APCC_RUNTIME_STEP_STATISTICS_H_
#define APCC_RUNTIME_STEP_STATISTICS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/session.h"

namespace apcc::runtime {

// The least f16. A gradient that overflows even at this scale is not finite by itself.
inline constexpr double kLeastLossScale = 0x1p-24;

// A plan may lack any of them.
struct StepStatistics {
  // Over all parameters, before clipping and without the loss scale.
  std::optional<double> grad_norm;
  // Of the parameters that have none of their own.
  std::optional<double> lr;
  // The one that the step used.
  std::optional<double> loss_scale;
  // Whether an overflow has left parameters and optimizer state as they were.
  std::optional<bool> skipped;
};

// Those that the plan has are set, to zero.
StepStatistics StatisticsOf(const plan::Plan& plan);
// Of the session's latest step. In a job, all ranks call this, and only rank 0 gets the numbers.
absl::StatusOr<StepStatistics> ReadStatistics(const plan::Plan& plan, const Session& session);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_STEP_STATISTICS_H_
