#include "passes/optimizer/schedule.h"

#include <numbers>

#include "ir/plan/training_names.h"

namespace apcc {

Value BuildScheduleFactor(Builder& b, const proto::LrSchedule& schedule, const TrainedMesh& mesh) {
  const bool decays = schedule.decay() != proto::LrSchedule::CONSTANT;
  Value one = b.Splat(mesh.scalar, 1);
  if (!decays && schedule.warmup_steps() == 0) return one;
  auto setting = [&](std::string_view suffix, double value) {
    return mesh.State(b, "hyperparameter", suffix, mesh.scalar, value);
  };
  auto share = [&](Value part, Value whole) {
    return b.Div(part, b.Map(proto::MAXIMUM, {whole, one}));
  };
  Value step = mesh.State(b, "optimizer_state", plan::kScheduleStepSuffix, mesh.scalar, 0);
  Value warmup = setting(plan::kWarmupStepsSuffix, static_cast<double>(schedule.warmup_steps()));
  Value later = one;
  if (decays) {
    Value total = setting(plan::kTotalStepsSuffix, static_cast<double>(schedule.total_steps()));
    Value last = setting(plan::kFinalRatioSuffix, schedule.final_ratio());
    // From 1 down to 0.
    Value left = b.Map(proto::MAXIMUM,
                       {share(b.Sub(total, step), b.Sub(total, warmup)), b.Splat(mesh.scalar, 0)});
    if (schedule.decay() == proto::LrSchedule::COSINE) {
      left = b.Mul(b.Sub(1, b.Map(proto::COS, b.Mul(left, std::numbers::pi))), 0.5);
    }
    later = b.Add(b.Mul(left, b.Sub(1, last)), last);
  }
  Value factor = b.Select(b.Map(proto::LESS, {step, warmup}), share(step, warmup), later);
  b.Assign(step, b.Add(step, 1));
  return factor;
}

}  // namespace apcc
