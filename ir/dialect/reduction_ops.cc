// Reduce and scan.
#include "ir/dialect/op_support.h"
#include "ir/dialect/scalar_functions.h"

namespace apcc {
namespace {

int64_t LowestInt(ElementType type) {
  if (IsUnsigned(type) || type == proto::BOOL) return 0;
  return std::numeric_limits<int64_t>::min() >> (64 - 8 * ByteWidth(type));
}

}  // namespace

mlir::LogicalResult ReduceOp::verify() {
  const int64_t rank = RankOf(getInput());
  return Require(
      *this,
      getKind() != proto::REDUCTION_UNSPECIFIED && AreAscendingDims(getDims(), rank) &&
          HasShape(*this, getInput(), Pick(ShapeOf(getInput()), OtherDims(rank, getDims()))),
      "must remove ascending dims of its input");
}
FactorRule ReduceOp::getFactorRule() {
  return ReductionRule(ShapeOf(getInput()), getDims(),
                       getKind() == proto::SUM ? FactorKind::kSum : FactorKind::kMax);
}
HostResult ReduceOp::evaluate(HostInputs inputs) {
  const HostTensor rows = WithDimsLast(*inputs[0], getDims());
  const int64_t length = ElementCount(Pick(ShapeOf(getInput()), getDims()));
  const ScalarFunctionInfo maximum = Describe(proto::MAXIMUM);
  HostTensor result = ZerosLike(*this);
  const bool is_sum = getKind() == proto::SUM;
  if (!is_sum) {
    llvm::fill(result.floats, -std::numeric_limits<double>::infinity());
    llvm::fill(result.ints, LowestInt(result.type));
  }
  for (int64_t i = 0, count = rows.size(); i < count; ++i) {
    const int64_t row = i / length;
    if (is_sum) {
      Accumulate(result, row, rows, i);
    } else if (IsFloat(rows.type)) {
      result.floats[row] = maximum.on_floats(result.floats[row], rows.floats[i]);
    } else if (Widen(rows.type, rows.ints[i]) > Widen(rows.type, result.ints[row])) {
      result.ints[row] = rows.ints[i];
    }
  }
  return result;
}
Value ReduceOp::differentiate(Builder& builder, Value gradient, unsigned) {
  auto spread = [&](Value value) { return builder.Unreduce(value, TypeOf(getInput()), getDims()); };
  if (getKind() == proto::SUM) return spread(gradient);
  // Ties share the gradient equally, as in torch.amax.
  Value is_max = builder.Convert(builder.Map(proto::EQUAL, {getInput(), spread(*this)}),
                                 ElementTypeOf(gradient));
  Value ties = builder.Reduce(proto::SUM, is_max, getDims());
  return builder.Mul(is_max, spread(builder.Div(gradient, ties)));
}
bool ReduceOp::passesPartialSums() { return getKind() == proto::SUM; }

mlir::LogicalResult ScanOp::verify() {
  return Require(*this, IsDim(getDim(), RankOf(*this)) && SameTensor(TypeOf(getInput()), getType()),
                 "must keep its input's type, and scan one of its dimensions");
}
FactorRule ScanOp::getFactorRule() {
  FactorRule rule = FactorRule::Elementwise(ShapeOf(*this), 1);
  rule.kinds[getDim()] = FactorKind::kWhole;
  return rule;
}
HostResult ScanOp::evaluate(HostInputs inputs) {
  HostTensor result = ZerosLike(*this);
  const int64_t count = result.size();
  const int64_t length = result.shape[getDim()];
  const int64_t stride = DenseStrides(result.shape)[getDim()];
  for (int64_t n = 0; n < count; ++n) {
    const int64_t i = getReverse() ? count - 1 - n : n;
    if (!getExclusive()) Accumulate(result, i, *inputs[0], i);
    if (n / stride % length == 0) continue;
    const int64_t previous = getReverse() ? i + stride : i - stride;
    Accumulate(result, i, result, previous);
    if (getExclusive()) Accumulate(result, i, *inputs[0], previous);
  }
  return result;
}
Value ScanOp::differentiate(Builder& builder, Value gradient, unsigned) {
  return builder.Scan(gradient, getDim(), !getReverse(), getExclusive());
}

}  // namespace apcc
