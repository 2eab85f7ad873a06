#include "passes/optimizer/loss_scale.h"

#include <limits>

#include "ir/plan/training_names.h"
#include "passes/optimizer/settings.h"
#include "passes/optimizer/trained_mesh.h"

namespace apcc {

Value CreateLossScale(Builder& b, ProgramOp program, const proto::Optimizer& optimizer,
                      Value loss) {
  if (!program->hasAttr(kScalesLossAttr)) return nullptr;
  return b.State("optimizer_state", plan::kLossScaleState, ScalarBeside(loss),
                 WithDefaults(optimizer).loss_scaling().initial());
}

Value FindLossScale(ProgramOp program) {
  for (StateOp state : program.getOps<StateOp>()) {
    if (state.getFillAttr() && state.getName() == llvm::StringRef(plan::kLossScaleState)) {
      return state;
    }
  }
  return nullptr;
}

Value Unscale(Builder& b, Value gradient, Value scale) {
  return b.Div(gradient, Spread(b, b.Reshard(scale, ScalarBeside(gradient)), TypeOf(gradient)));
}

void UpdateLossScale(Builder& b, const proto::Optimizer& settings, Value scale, Value is_finite) {
  OutputStatistic(b, plan::kLossScaleStatistic, scale);
  OutputStatistic(b, plan::kSkippedStatistic, b.Convert(b.Map(proto::NOT, is_finite), proto::F64));
  auto is_at_most = [&](Value x, Value y) { return b.Map(proto::LESS_EQUAL, {x, y}); };
  Value good_steps = b.State("optimizer_state", plan::kGoodStepsState, TypeOf(scale), 0);
  Value zero = b.SplatLike(scale, 0);
  Value streak = b.Select(is_finite, b.Add(good_steps, 1), zero);
  Value grows = is_at_most(
      b.SplatLike(scale, static_cast<double>(settings.loss_scaling().growth_interval())), streak);
  Value doubled = b.Mul(scale, 2);
  Value fits = is_at_most(doubled, b.SplatLike(scale, std::numeric_limits<float>::max()));
  Value grown = b.Select(b.Map(proto::AND, {grows, fits}), doubled, scale);
  Value next = b.Select(is_finite, grown, b.Mul(scale, 0.5));
  b.Assign(good_steps, b.Select(grows, zero, streak));
  b.Assign(scale, next);
}

}  // namespace apcc
