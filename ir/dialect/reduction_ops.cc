// Reduce, scan and top_k.
#include "absl/log/check.h"
#include "ir/dialect/op_support.h"

namespace apcc {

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
  const bool is_sum = getKind() == proto::SUM;
  HostTensor result = is_sum ? ZerosLike(*this) : LowestLike(*this);
  for (int64_t i = 0, count = rows.size(); i < count; ++i) {
    (is_sum ? Accumulate : Maximize)(result, i / length, rows, i);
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

double ReduceOp::getOtherFlops() { return FloatsIn(getInput()); }

mlir::LogicalResult TotalOp::verify() {
  return Require(*this, SameTensor(TypeOf(getInput()), getType()), "must keep its input's type");
}

FactorRule TotalOp::getFactorRule() { return FactorRule::Elementwise(ShapeOf(*this), 1); }

// A value that is known without the loop is the same in every micro-batch.
HostResult TotalOp::evaluate(HostInputs inputs) {
  HostTensor result = *inputs[0];
  if (getKind() == proto::MAX || result.type == proto::BOOL) return result;
  for (double& element : result.floats) element *= static_cast<double>(getCount());
  for (int64_t& element : result.ints) {
    element = static_cast<int64_t>(static_cast<uint64_t>(element) * getCount());
  }
  return result;
}

Value TotalOp::differentiate(Builder&, Value gradient, unsigned) {
  CHECK(getKind() == proto::SUM) << "only a sum over micro-batches leads to the loss";
  return gradient;
}

bool TotalOp::passesPartialSums() { return getKind() == proto::SUM; }

mlir::LogicalResult ScanOp::verify() {
  return Require(*this, IsDim(getDim(), RankOf(*this)) && SameTensor(TypeOf(getInput()), getType()),
                 "must keep its input's type, and scan one of its dimensions");
}
double ScanOp::getOtherFlops() { return FloatsIn(getInput()); }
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

mlir::LogicalResult TopKOp::verify() {
  const ArrayRef<int64_t> from = ShapeOf(getInput());
  const ArrayRef<int64_t> to = ShapeOf(*this);
  return Require(*this,
                 !from.empty() && !to.empty() && from.drop_back() == to.drop_back() &&
                     to.back() <= from.back() && ElementTypeOf(getType()) == proto::I64,
                 "must give i64 places within each row");
}

FactorRule TopKOp::getFactorRule() {
  FactorRule rule = FactorRule::Elementwise(ShapeOf(*this), 1);
  rule.kinds.back() = FactorKind::kWhole;
  rule.operands[0].back() = {rule.AddFactor(ShapeOf(getInput()).back(), FactorKind::kWhole)};
  return rule;
}

HostResult TopKOp::evaluate(HostInputs inputs) {
  const HostTensor& rows = *inputs[0];
  const int64_t length = rows.shape.back();
  const int64_t count = ShapeOf(*this).back();
  HostTensor result = ZerosLike(*this);
  for (int64_t row = 0; row * count < result.size(); ++row) {
    auto places = llvm::to_vector(llvm::seq(length));
    llvm::stable_sort(places, [&](int64_t a, int64_t b) {
      if (getSmallest()) std::swap(a, b);
      return IsLarger(rows, row * length + a, rows, row * length + b);
    });
    std::copy_n(places.begin(), count, result.ints.begin() + row * count);
  }
  return result;
}

Value TopKOp::differentiate(Builder&, Value, unsigned) { return nullptr; }

}  // namespace apcc
