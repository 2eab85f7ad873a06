#include "passes/optimizer/parameter_update.h"

#include "passes/optimizer/settings.h"

namespace apcc {

void BuildParameterUpdate(Builder& b, const proto::Optimizer& settings, GradientOp op,
                          const Coefficients& coefficients, const Verdict& verdict) {
  auto parameter = op.getParameter().getDefiningOp<StateOp>();
  const TensorType type = parameter.getType();
  auto times = [&](Value value, Coefficients::Kind kind) {
    return b.Mul(value, coefficients.For(b, kind, op));
  };
  SmallVector<std::pair<Value, Value>, 3> assignments;
  // state = decay * state + term
  auto average = [&](llvm::StringRef suffix, double decay, Value term) {
    Value state = b.State("optimizer_state", (parameter.getName() + ":" + suffix).str(), type, 0);
    return assignments.emplace_back(state, b.Add(b.Mul(state, decay), term)).second;
  };

  Value weights = parameter;
  Value gradient = op.getValue();
  if (verdict.factor) gradient = times(gradient, Coefficients::kGradientFactor);
  const double weight_decay =
      OwnSetting(parameter, kWeightDecayAttr).value_or(settings.weight_decay());
  if (weight_decay != 0 && settings.kind() == proto::Optimizer::ADAMW) {
    weights = times(weights, Coefficients::kDecay);
  } else if (weight_decay != 0) {
    gradient = b.Add(gradient, b.Mul(weights, weight_decay));
  }
  Value direction = gradient;
  if (settings.kind() == proto::Optimizer::MOMENTUM) {
    direction = average("momentum", settings.momentum(), gradient);
  } else if (IsAdam(settings)) {
    Value mean = average("exp_avg", settings.beta1(), b.Mul(gradient, 1 - settings.beta1()));
    Value square = average("exp_avg_sq", settings.beta2(),
                           b.Mul(b.Mul(gradient, 1 - settings.beta2()), gradient));
    Value deviation = times(b.Map(proto::SQRT, square), Coefficients::kVarianceCorrection);
    direction = b.Div(mean, b.Add(deviation, settings.epsilon()));
  }
  assignments.emplace_back(parameter, b.Sub(weights, times(direction, Coefficients::kStepSize)));

  if (verdict.applies) {
    Value applies = b.Broadcast(verdict.applies, type, {});
    for (auto& [state, value] : assignments) value = b.Select(applies, value, state);
  }
  for (auto [state, value] : assignments) b.Assign(state, value);
}

}  // namespace apcc
