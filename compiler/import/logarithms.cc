#include "compiler/import/logarithms.h"

#include "compiler/import/building_blocks.h"

namespace apcc {
namespace {

// The operands, if `value` is the result of `function`.
SmallVector<Value, 2> OperandsOf(Value value, proto::ScalarFunction function) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || map.getFunction() != function) return {};
  return map.getInputs();
}

// y, if `x` is 1 + y.
Value AddedToOne(Value x) {
  const SmallVector<Value, 2> terms = OperandsOf(x, proto::ADD);
  if (terms.empty()) return nullptr;
  if (IsSpreadSplatOf(terms[0], 1)) return terms[1];
  return IsSpreadSplatOf(terms[1], 1) ? terms[0] : nullptr;
}

// y, if `x` is 1 - y or 1 + -y.
Value TakenFromOne(Value x) {
  if (Value added = AddedToOne(x)) {
    const SmallVector<Value, 2> negated = OperandsOf(added, proto::NEG);
    return negated.empty() ? nullptr : negated[0];
  }
  const SmallVector<Value, 2> terms = OperandsOf(x, proto::SUB);
  return !terms.empty() && IsSpreadSplatOf(terms[0], 1) ? terms[1] : nullptr;
}

// y, if `x` is sigmoid(y) in any shape.
Value LogitOf(Value x) {
  if (!x) return nullptr;
  while (auto reshape = x.getDefiningOp<ReshapeOp>()) x = reshape.getInput();
  const SmallVector<Value, 2> operands = OperandsOf(x, proto::SIGMOID);
  return operands.empty() ? nullptr : operands[0];
}

}  // namespace

Value Softplus(Builder& b, Value x) {
  // Both selects take the same side at 0. With abs and max, the slopes there would not add up.
  Value zero = b.SplatLike(x, 0);
  Value is_low = b.Map(proto::LESS_EQUAL, {x, zero});
  Value tail = b.Map(proto::EXP, b.Select(is_low, x, b.Map(proto::NEG, x)));
  return b.Add(b.Select(is_low, zero, x), b.Map(proto::LOG1P, tail));
}

Value Logarithm(Builder& b, Value x) {
  auto minus_softplus = [&](Value y) {
    y = Widened(b, b.Reshape(y, ShapeOf(x)));
    return b.Convert(b.Map(proto::NEG, Softplus(b, y)), ElementTypeOf(x));
  };
  if (Value logit = LogitOf(x)) return minus_softplus(b.Map(proto::NEG, logit));
  if (Value logit = LogitOf(TakenFromOne(x))) return minus_softplus(logit);
  if (Value added = AddedToOne(x)) return b.Map(proto::LOG1P, added);
  return b.Map(proto::LOG, x);
}

// The maximum is taken off first, or a large one would round the result away.
Value LogProbabilities(Builder& b, Value x, int64_t axis) {
  Value largest = b.StopGradient(b.Reduce(proto::MAX, x, axis));
  Value shifted = b.Sub(x, b.Unreduce(largest, TypeOf(x), axis));
  return b.Sub(shifted, b.Unreduce(b.LogSumExp(shifted, axis), TypeOf(x), axis));
}

}  // namespace apcc
