#include "passes/optimizer/coefficients.h"

#include "ir/plan/training_names.h"
#include "passes/optimizer/schedule.h"
#include "passes/optimizer/settings.h"

namespace apcc {
namespace {

StateOp ParameterOf(GradientOp op) { return op.getParameter().getDefiningOp<StateOp>(); }

Value Tabulate(Builder& b, TensorType type, ArrayRef<GradientOp> gradients,
               llvm::function_ref<double(StateOp)> number) {
  HostTensor table = HostTensor::Zeros(proto::F64, type.getShape());
  for (auto [element, op] : llvm::zip(table.floats, gradients)) element = number(ParameterOf(op));
  return b.Constant(type, table);
}

// A group's rate is a multiple of `lr`, so that it follows when a run replaces that. Only where the
// job's own rate is 0 is it fixed.
Value BuildRates(Builder& b, const proto::Optimizer& settings, TensorType type,
                 ArrayRef<GradientOp> gradients, Value lr, Value schedule) {
  Value shares = Tabulate(b, type, gradients, [&](StateOp parameter) -> double {
    const std::optional<double> own = OwnSetting(parameter, kLrAttr);
    if (!own) return 1;
    return settings.lr() == 0 ? 0 : *own / settings.lr();
  });
  Value rates = b.Mul(Spread(b, lr, type), shares);
  if (settings.lr() != 0) return rates;
  Value fixed = Tabulate(b, type, gradients, [](StateOp parameter) {
    return OwnSetting(parameter, kLrAttr).value_or(0);
  });
  return b.Add(rates, b.Mul(Spread(b, schedule, type), fixed));
}

}  // namespace

Coefficients::Coefficients(Builder& b, const proto::Optimizer& settings, const TrainedMesh& mesh,
                           const Verdict& verdict) {
  SmallVector<GradientOp> by_name = mesh.gradients;
  llvm::sort(by_name, [](GradientOp x, GradientOp y) {
    return ParameterOf(x).getName() < ParameterOf(y).getName();
  });
  for (auto [place, op] : llvm::enumerate(by_name)) places_[op] = static_cast<int64_t>(place);

  const TensorType type = mesh.VectorType();
  Value schedule = BuildScheduleFactor(b, settings.lr_schedule(), mesh);
  lr_ =
      b.Mul(mesh.State(b, "hyperparameter", plan::kLrSuffix, mesh.scalar, settings.lr()), schedule);
  Value rates = BuildRates(b, settings, type, by_name, lr_, schedule);
  Vectors vectors = {rates};
  if (verdict.factor) vectors[kGradientFactor] = Spread(b, verdict.factor, type);
  if (settings.kind() == proto::Optimizer::ADAMW) {
    Value decays = Tabulate(b, type, by_name, [&](StateOp parameter) {
      return OwnSetting(parameter, kWeightDecayAttr).value_or(settings.weight_decay());
    });
    vectors[kDecay] = b.Sub(1, b.Mul(rates, decays));
  }
  Value counts;
  Value next_counts;
  if (IsAdam(settings)) {
    counts = mesh.State(b, "optimizer_state", plan::kCountsSuffix, type, 0);
    Value steps = b.Add(counts, 1);
    auto correction = [&](double beta) {
      return b.Sub(1, b.Map(proto::POW, {b.Splat(type, beta), steps}));
    };
    vectors[kStepSize] = b.Div(rates, correction(settings.beta1()));
    vectors[kVarianceCorrection] = b.Div(1, b.Map(proto::SQRT, correction(settings.beta2())));
    next_counts =
        verdict.applies ? b.Select(b.Broadcast(verdict.applies, type, {}), steps, counts) : steps;
  }
  for (GradientOp op : by_name) {
    const auto [entry, added] = by_type_.try_emplace(ElementTypeOf(op.getValue()));
    for (int kind = 0; added && kind < kKinds; ++kind) {
      if (vectors[kind])
        entry->second[kind] = b.Convert(vectors[kind], ElementTypeOf(op.getValue()));
    }
  }
  if (counts) b.Assign(counts, next_counts);
}

Value Coefficients::For(Builder& b, Kind kind, GradientOp op) const {
  Value element = b.Slice(by_type_.at(ElementTypeOf(op.getValue()))[kind], 0, places_.at(op), 1);
  return b.Broadcast(b.Reshape(element, ArrayRef<int64_t>()), TypeOf(op.getValue()), {});
}

}  // namespace apcc
