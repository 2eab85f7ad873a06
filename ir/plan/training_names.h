// The names under which a training plan declares what the optimizer adds to the model.
#ifndef APCC_IR_PLAN_TRAINING_NAMES_H_
#define APCC_IR_PLAN_TRAINING_NAMES_H_

#include <string_view>

namespace apcc::plan {

// Each mesh that updates parameters has its own f64 tensors of these, named MESH + suffix.
inline constexpr std::string_view kLrSuffix = ":lr";
inline constexpr std::string_view kWarmupStepsSuffix = ":warmup_steps";
inline constexpr std::string_view kTotalStepsSuffix = ":total_steps";
inline constexpr std::string_view kFinalRatioSuffix = ":final_ratio";
// The step's number, for the schedule.
inline constexpr std::string_view kScheduleStepSuffix = ":schedule_step";
// Adam's count for each trained parameter of the mesh, in the order of their names. A scalar is
// one count for them all.
inline constexpr std::string_view kCountsSuffix = ":step";

// On the loss's mesh: the next step's scale, and the steps since it last changed.
inline constexpr std::string_view kLossScaleState = "loss_scaling:scale";
inline constexpr std::string_view kGoodStepsState = "loss_scaling:good_steps";

// Statistics. The squared norm of the gradients is the sum of all that have the prefix.
inline constexpr std::string_view kSquaresPrefix = "statistic:grad_squares:";
inline constexpr std::string_view kLrStatistic = "statistic:lr";
inline constexpr std::string_view kLossScaleStatistic = "statistic:loss_scale";
inline constexpr std::string_view kSkippedStatistic = "statistic:skipped";

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_TRAINING_NAMES_H_
