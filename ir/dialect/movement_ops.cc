// Broadcast, reshape, transpose, slice and concat.
#include <algorithm>
#include <numeric>

#include "ir/dialect/op_support.h"

namespace apcc {
namespace {

// Whether the two differ at most in the size of `dim`.
bool AgreeApartFrom(Value a, Value b, int64_t dim) {
  if (RankOf(a) != RankOf(b) || !IsDim(dim, RankOf(a))) return false;
  SmallVector<int64_t> shape(ShapeOf(b));
  shape[dim] = ShapeOf(a)[dim];
  return HasShape(a, b, shape);
}

Shape ToShape(Value value) { return Shape(ShapeOf(value).begin(), ShapeOf(value).end()); }

}  // namespace

mlir::LogicalResult BroadcastOp::verify() {
  return Require(*this,
                 AreAscendingDims(getDims(), RankOf(*this)) &&
                     HasShape(getInput(), *this, Pick(ShapeOf(*this), getDims())),
                 "needs ascending dims that have the input's sizes");
}
FactorRule BroadcastOp::getFactorRule() {
  FactorRule rule = FactorRule::Elementwise(ShapeOf(*this), 0);
  TensorFactors& input = rule.operands.emplace_back();
  for (int64_t d : getDims()) input.push_back(rule.result[d]);
  return rule;
}
HostResult BroadcastOp::evaluate(HostInputs inputs) {
  Shape strides(RankOf(*this));
  for (auto [d, stride] : llvm::zip(getDims(), DenseStrides(inputs[0]->shape))) strides[d] = stride;
  return inputs[0]->Strided(ShapeOf(*this), strides);
}
Value BroadcastOp::differentiate(Builder& builder, Value gradient, unsigned) {
  return builder.Reduce(proto::SUM, gradient, OtherDims(RankOf(*this), getDims()));
}

mlir::LogicalResult ReshapeOp::verify() {
  return Require(*this,
                 TypeOf(getInput()).getNumElements() == getType().getNumElements() &&
                     ElementTypeOf(getInput()) == ElementTypeOf(getType()),
                 "must keep the number and type of elements");
}
FactorRule ReshapeOp::getFactorRule() {
  return FactorRule::Reshape(ShapeOf(getInput()), ShapeOf(*this));
}
HostResult ReshapeOp::evaluate(HostInputs inputs) {
  HostTensor result = *inputs[0];
  result.shape = ToShape(*this);
  return result;
}
Value ReshapeOp::differentiate(Builder& builder, Value gradient, unsigned) {
  return builder.Reshape(gradient, TypeOf(getInput()));
}
bool ReshapeOp::passesPartialSums() { return true; }

mlir::LogicalResult TransposeOp::verify() {
  const auto dims = llvm::to_vector(llvm::seq(RankOf(getInput())));
  return Require(*this,
                 std::ranges::is_permutation(getOrder(), dims) &&
                     HasShape(*this, getInput(), Pick(ShapeOf(getInput()), getOrder())),
                 "must permute the input's dimensions");
}
FactorRule TransposeOp::getFactorRule() {
  FactorRule rule = FactorRule::Elementwise(ShapeOf(getInput()), 1);
  for (auto [d, source] : llvm::enumerate(getOrder())) rule.result[d] = rule.operands[0][source];
  return rule;
}
HostResult TransposeOp::evaluate(HostInputs inputs) { return inputs[0]->Transposed(getOrder()); }
Value TransposeOp::differentiate(Builder& builder, Value gradient, unsigned) {
  return builder.Transpose(gradient, InverseOrder(getOrder()));
}
bool TransposeOp::passesPartialSums() { return true; }

mlir::LogicalResult SliceOp::verify() {
  return Require(*this,
                 AgreeApartFrom(*this, getInput(), getDim()) && getStart() >= 0 &&
                     getStart() <= ShapeOf(getInput())[getDim()] - ShapeOf(*this)[getDim()],
                 "must lie within the input");
}
FactorRule SliceOp::getFactorRule() {
  const int64_t size = ShapeOf(*this)[getDim()];
  const int64_t grain = std::gcd(std::gcd(getStart(), size), ShapeOf(getInput())[getDim()]);
  return FactorRule::Piecewise({ToShape(getInput())}, ShapeOf(*this), getDim(),
                               size == 0 ? 1 : grain);
}
HostResult SliceOp::evaluate(HostInputs inputs) {
  const Shape strides = DenseStrides(inputs[0]->shape);
  return inputs[0]->Strided(ShapeOf(*this), strides, getStart() * strides[getDim()]);
}
Value SliceOp::differentiate(Builder& builder, Value gradient, unsigned) {
  auto zeros = [&](int64_t size) {
    Shape shape = ToShape(*this);
    shape[getDim()] = size;
    return builder.Splat(builder.Type(ElementTypeOf(gradient), shape), 0);
  };
  const int64_t after = ShapeOf(getInput())[getDim()] - getStart() - ShapeOf(*this)[getDim()];
  SmallVector<Value> pieces;
  if (getStart() > 0) pieces.push_back(zeros(getStart()));
  pieces.push_back(gradient);
  if (after > 0) pieces.push_back(zeros(after));
  return builder.Create<ConcatOp>(TypeOf(getInput()), pieces, getDim());
}
bool SliceOp::passesPartialSums() { return true; }

SmallVector<int64_t> ConcatOp::getBounds() {
  SmallVector<int64_t> bounds = {0};
  for (Value input : getInputs()) bounds.push_back(bounds.back() + ShapeOf(input)[getDim()]);
  return bounds;
}
mlir::LogicalResult ConcatOp::verify() {
  int64_t size = 0;
  for (Value input : getInputs()) {
    if (!AgreeApartFrom(input, *this, getDim())) return emitOpError("has a mismatched operand");
    size += ShapeOf(input)[getDim()];
  }
  return Require(*this, !getInputs().empty() && size == ShapeOf(*this)[getDim()],
                 "must be as long as its operands together");
}
FactorRule ConcatOp::getFactorRule() {
  SmallVector<Shape> shapes;
  int64_t grain = 0;
  for (Value input : getInputs()) {
    shapes.push_back(ToShape(input));
    grain = std::gcd(grain, shapes.back()[getDim()]);
  }
  return FactorRule::Piecewise(shapes, ShapeOf(*this), getDim(), std::max<int64_t>(grain, 1));
}
HostResult ConcatOp::evaluate(HostInputs inputs) {
  HostTensor result = ZerosLike(*this);
  const int64_t outer = ElementCount(ShapeOf(*this).take_front(getDim()));
  int64_t next = 0;
  for (int64_t row = 0; row < outer; ++row) {
    for (const HostTensor* input : inputs) {
      const int64_t length = input->size() / outer;
      for (int64_t i = 0; i < length; ++i) result.CopyElement(next++, *input, row * length + i);
    }
  }
  return result;
}
Value ConcatOp::differentiate(Builder& builder, Value gradient, unsigned operand) {
  Value part;
  differentiateEach(builder, gradient, operand, [&](unsigned, Value slice) { part = slice; });
  return part;
}
void ConcatOp::differentiateEach(Builder& builder, Value gradient, ArrayRef<unsigned> operands,
                                 llvm::function_ref<void(unsigned, Value)> take) {
  const SmallVector<int64_t> bounds = getBounds();
  for (unsigned i : operands) {
    take(i, builder.Slice(gradient, getDim(), bounds[i], bounds[i + 1] - bounds[i]));
  }
}

}  // namespace apcc
