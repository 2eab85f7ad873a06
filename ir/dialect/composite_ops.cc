// Softmax, log_sum_exp, normalize, dropout and stop_gradient. Each is evaluated directly, so that
// the oracle checks its decomposition.
#include <algorithm>
#include <numeric>

#include "ir/dialect/op_support.h"
#include "ir/layout/random.h"

namespace apcc {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

mlir::LogicalResult VerifyRowOp(Operation* op, ArrayRef<int64_t> dims, bool keeps_dims) {
  Value input = op->getOperand(0);
  const SmallVector<int64_t> kept =
      OtherDims(RankOf(input), keeps_dims ? ArrayRef<int64_t>() : dims);
  return Require(op,
                 IsFloat(ElementTypeOf(input)) && AreAscendingDims(dims, RankOf(input)) &&
                     HasShape(op->getResult(0), input, Pick(ShapeOf(input), kept)),
                 "needs floats, dimensions of its input, and a result to suit them");
}

// Rewrites each row along `dims`.
HostTensor MapRows(const HostTensor& input, ArrayRef<int64_t> dims,
                   llvm::function_ref<void(absl::Span<double>)> rewrite) {
  HostTensor rows = WithDimsLast(input, dims);
  const int64_t length = ElementCount(Pick(input.shape, dims));
  for (int64_t start = 0, count = rows.size(); start < count; start += length) {
    rewrite(absl::MakeSpan(rows.floats).subspan(start, length));
  }
  SmallVector<int64_t> order = OtherDims(std::ssize(input.shape), dims);
  llvm::append_range(order, dims);
  return rows.Transposed(InverseOrder(order));
}

struct ExpSum {
  double largest = kHidden;
  double sum = 0;  // Of exp(x - largest).
};

ExpSum SumExponentials(absl::Span<const double> row) {
  ExpSum result;
  for (double x : row) result.largest = std::max(result.largest, x);
  for (double x : row) result.sum += std::exp(x - result.largest);
  return result;
}

struct Exponentials {
  Value largest;
  Value values;  // exp(x - largest)
  Value sum;
};

Value Replace(Builder& b, Value x, double old_value, double new_value) {
  return b.Select(b.Map(proto::EQUAL, {x, b.SplatLike(x, old_value)}), b.SplatLike(x, new_value),
                  x);
}

// With `may_be_hidden`, a row of -infinity gives zeros.
Exponentials BuildExponentials(Builder& b, Value x, int64_t dim, bool may_be_hidden = false) {
  Value largest = b.Reduce(proto::MAX, x, dim);
  if (may_be_hidden) largest = Replace(b, largest, kHidden, 0);
  Value values = b.Map(proto::EXP, b.Sub(x, b.Unreduce(largest, TypeOf(x), dim)));
  return {largest, values, b.Reduce(proto::SUM, values, dim)};
}

struct Moments {
  Value centered;
  Value inverse_deviation;  // Broadcast to the input's shape.
};

Moments BuildMoments(Builder& b, NormalizeOp op) {
  Value x = op.getInput();
  Value centered = b.Sub(x, b.Unreduce(b.Mean(x, op.getDims()), TypeOf(x), op.getDims()));
  Value variance = b.Mean(b.Mul(centered, centered), op.getDims());
  Value deviation = b.Map(proto::SQRT, b.Add(variance, op.getEpsilon().convertToDouble()));
  return {centered, b.Unreduce(b.Div(1, deviation), TypeOf(x), op.getDims())};
}

}  // namespace

mlir::LogicalResult SoftmaxOp::verify() { return VerifyRowOp(*this, getDim(), true); }
FactorRule SoftmaxOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 1); }
HostResult SoftmaxOp::evaluate(HostInputs inputs) {
  return MapRows(*inputs[0], getDim(), [&](absl::Span<double> row) {
    if (getZeroIfAllHidden() && llvm::count(row, kHidden) == std::ssize(row)) {
      return llvm::fill(row, 0);
    }
    const ExpSum total = SumExponentials(row);
    for (double& x : row) x = std::exp(x - total.largest) / total.sum;
  });
}
Value SoftmaxOp::differentiate(Builder& builder, Value gradient, unsigned) {
  Value dot = builder.Reduce(proto::SUM, builder.Mul(gradient, *this), getDim());
  return builder.Mul(*this, builder.Sub(gradient, builder.Unreduce(dot, getType(), getDim())));
}
Value SoftmaxOp::decompose(Builder& builder) {
  const Exponentials e = BuildExponentials(builder, getInput(), getDim(), getZeroIfAllHidden());
  Value sum = getZeroIfAllHidden() ? Replace(builder, e.sum, 0, 1) : e.sum;
  return builder.Mul(e.values, builder.Unreduce(builder.Div(1, sum), getType(), getDim()));
}

mlir::LogicalResult LogSumExpOp::verify() { return VerifyRowOp(*this, getDim(), false); }
FactorRule LogSumExpOp::getFactorRule() {
  return ReductionRule(ShapeOf(getInput()), getDim(), FactorKind::kSum);
}
HostResult LogSumExpOp::evaluate(HostInputs inputs) {
  const HostTensor rows = WithDimsLast(*inputs[0], getDim());
  const int64_t length = ShapeOf(getInput())[getDim()];
  HostTensor result = ZerosLike(*this);
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const ExpSum total = SumExponentials(absl::MakeSpan(rows.floats).subspan(i * length, length));
    result.floats[i] = total.largest + std::log(total.sum);
  }
  return result;
}
// The softmax is built from the row's maximum and sum, not from this op's result, which has lost
// precision when the maximum is large.
Value LogSumExpOp::differentiate(Builder& builder, Value gradient, unsigned) {
  const Exponentials e = BuildExponentials(builder, getInput(), getDim());
  return builder.Mul(e.values,
                     builder.Unreduce(builder.Div(gradient, e.sum), TypeOf(getInput()), getDim()));
}
Value LogSumExpOp::decompose(Builder& builder) {
  const Exponentials e = BuildExponentials(builder, getInput(), getDim());
  return builder.Add(e.largest, builder.Map(proto::LOG, e.sum));
}

mlir::LogicalResult NormalizeOp::verify() { return VerifyRowOp(*this, getDims(), true); }
FactorRule NormalizeOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 1); }
HostResult NormalizeOp::evaluate(HostInputs inputs) {
  const double epsilon = getEpsilon().convertToDouble();
  return MapRows(*inputs[0], getDims(), [&](absl::Span<double> row) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double variance = 0;
    for (double x : row) variance += (x - mean) * (x - mean) / count;
    for (double& x : row) x = (x - mean) / std::sqrt(variance + epsilon);
  });
}
// The moments are the decomposition's own, so simplification shares them with the forward pass.
Value NormalizeOp::differentiate(Builder& builder, Value gradient, unsigned) {
  auto row_mean = [&](Value x) {
    return builder.Unreduce(builder.Mean(x, getDims()), getType(), getDims());
  };
  Value scale = BuildMoments(builder, *this).inverse_deviation;
  Value along_result = builder.Mul(*this, row_mean(builder.Mul(gradient, *this)));
  return builder.Mul(builder.Sub(builder.Sub(gradient, row_mean(gradient)), along_result), scale);
}
Value NormalizeOp::decompose(Builder& builder) {
  const Moments moments = BuildMoments(builder, *this);
  return builder.Mul(moments.centered, moments.inverse_deviation);
}

mlir::LogicalResult DropoutOp::verify() {
  const ArrayRef<int64_t> shape = ShapeOf(*this);
  const double ratio = getRatio().convertToDouble();
  return Require(*this,
                 SameTensor(TypeOf(getInput()), getType()) && IsFloat(ElementTypeOf(getType())) &&
                     !shape.empty() && ElementTypeOf(getColumns()) == proto::I64 &&
                     ShapeOf(getColumns()) == shape.take_back() &&
                     HasShape(getRowKeys(), getColumns(), shape.drop_back()) && 0 < ratio &&
                     ratio < 1,
                 "needs floats, an i64 for each row and each column, and a ratio between 0 and 1");
}

FactorRule DropoutOp::getFactorRule() {
  FactorRule rule = FactorRule::Elementwise(ShapeOf(*this), 3);
  rule.operands[1].pop_back();
  rule.operands[2] = {rule.result.back()};
  return rule;
}

HostResult DropoutOp::evaluate(HostInputs inputs) {
  const double ratio = getRatio().convertToDouble();
  const int64_t length = ShapeOf(*this).back();
  HostTensor result = *inputs[0];
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    const bool dropped = IsDropped(inputs[1]->ints[i / length], inputs[2]->ints[i % length], ratio);
    result.floats[i] = dropped ? 0 : result.floats[i] / (1 - ratio);
  }
  return result;
}

Value DropoutOp::differentiate(Builder& builder, Value gradient, unsigned) {
  return builder.Create<DropoutOp>(getType(), gradient, getRowKeys(), getColumns(), getRatio());
}

Value DropoutOp::decompose(Builder& builder) {
  const double ratio = getRatio().convertToDouble();
  const int64_t last = RankOf(*this) - 1;
  Value bits = builder.Map(proto::RANDOM, {builder.Unreduce(getRowKeys(), getType(), last),
                                           builder.Broadcast(getColumns(), getType(), last)});
  Value threshold = builder.Constant(TypeOf(bits), {proto::I64, {}, {}, {DropThreshold(ratio)}});
  return builder.Select(builder.Map(proto::LESS, {bits, threshold}), builder.SplatLike(*this, 0),
                        builder.Mul(getInput(), 1 / (1 - ratio)));
}

mlir::LogicalResult StopGradientOp::verify() {
  return Require(*this, SameTensor(TypeOf(getInput()), getType()), "must keep its input's type");
}
FactorRule StopGradientOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 1); }
HostResult StopGradientOp::evaluate(HostInputs inputs) { return *inputs[0]; }
Value StopGradientOp::differentiate(Builder&, Value, unsigned) { return nullptr; }
Value StopGradientOp::decompose(Builder&) { return getInput(); }

mlir::LogicalResult ByModeOp::verify() {
  auto is_alike = [&](Value input) { return SameTensor(TypeOf(input), getType()); };
  return Require(*this, llvm::all_of(getOperands(), is_alike), "must keep its inputs' type");
}
FactorRule ByModeOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 2); }
HostResult ByModeOp::evaluate(HostInputs inputs) { return *inputs[0]; }
Value ByModeOp::differentiate(Builder&, Value gradient, unsigned operand) {
  return operand == 0 ? gradient : nullptr;
}
Value ByModeOp::decompose(Builder&) { return getTraining(); }

}  // namespace apcc
