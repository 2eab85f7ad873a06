// Ops that a program declares itself.
#include "absl/strings/str_cat.h"
#include "ir/dialect/op_support.h"
#include "ir/layout/letters.h"

namespace apcc {
namespace {

absl::StatusOr<LetterSizes> SizesOf(CustomOp op) {
  std::vector<Shape> shapes;
  for (Value input : op.getInputs())
    shapes.emplace_back(ShapeOf(input).begin(), ShapeOf(input).end());
  shapes.emplace_back(ShapeOf(op).begin(), ShapeOf(op).end());
  return BindLetters(std::string_view(op.getSpec().getEquation()), shapes);
}

}  // namespace

mlir::LogicalResult CustomOp::verify() {
  const size_t gradients = getSpec().getGradients().size();
  return Require(*this, SizesOf(*this).ok() && (gradients == 0 || gradients == getNumOperands()),
                 "needs tensors that suit its equation, and a gradient for each input or for none");
}

FactorRule CustomOp::getFactorRule() {
  const std::vector<std::string_view> terms = *SplitLetters(getSpec().getEquation());
  const LetterSizes sizes = *SizesOf(*this);
  FactorRule rule;
  std::map<char, int> factors;
  for (const auto [letter, size] : sizes) {
    const FactorKind split =
        llvm::is_contained(terms.back(), letter) ? FactorKind::kParallel : FactorKind::kSum;
    factors[letter] =
        rule.AddFactor(size, getSpec().getWhole().contains(letter) ? FactorKind::kWhole : split);
  }
  for (const std::string_view term : terms) {
    TensorFactors& tensor = rule.operands.emplace_back();
    for (const char letter : term) tensor.push_back({factors[letter]});
  }
  rule.result = rule.operands.back();
  rule.operands.pop_back();
  return rule;
}

HostResult CustomOp::evaluate(HostInputs) {
  return absl::UnimplementedError(absl::StrCat("only its kernel knows what the custom op '",
                                               getSpec().getOp().str(), "' computes"));
}

Value CustomOp::differentiate(Builder& builder, Value gradient, unsigned operand) {
  const auto spec = llvm::dyn_cast<CustomAttr>(getSpec().getGradients()[operand]);
  if (!spec) return nullptr;
  SmallVector<Value> inputs(getInputs());
  inputs.push_back(gradient);
  return builder.Create<CustomOp>(TypeOf(getOperand(operand)), spec, inputs);
}

double CustomOp::getOtherFlops() {
  return getSpec().getFlops().getValueAsDouble() * PointsOf(*SizesOf(*this));
}

}  // namespace apcc
