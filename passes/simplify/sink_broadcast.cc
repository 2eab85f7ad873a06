#include "passes/simplify/sink_broadcast.h"

#include <optional>

#include "passes/support/block_order.h"

namespace apcc {
namespace {

// Whether the factor is all of its dimension in the operand, which is the same all along it.
bool RepeatsAlong(Value operand, const TensorFactors& factors, int factor, int64_t size) {
  auto broadcast = Producer<BroadcastOp>(operand);
  return llvm::all_of(llvm::enumerate(factors), [&](const auto& dim) {
    if (!llvm::is_contained(dim.value(), factor)) return true;
    return ShapeOf(operand)[dim.index()] == size &&
           (SplatValue(operand) ||
            (broadcast && !llvm::is_contained(broadcast.getDims(), dim.index())));
  });
}

}  // namespace

Value SinkBroadcast(Builder& b, Computation op) {
  Value result = op->getResult(0);
  // A composite's rule says what can be split, not that the slices are independent.
  if (llvm::isa<BroadcastOp, ScatterAddOp, ScatterMaxOp, Composite>(*op) ||
      TypeOf(result).getEncoding() || llvm::none_of(op->getOperands(), Producer<BroadcastOp>)) {
    return nullptr;
  }
  const FactorRule rule = op.getFactorRule();
  SmallVector<int> repeated;
  for (int factor = 0; factor < std::ssize(rule.sizes); ++factor) {
    const int64_t size = rule.sizes[factor];
    auto spans = [&](const DimFactors& dim, int64_t dim_size) {
      return !llvm::is_contained(dim, factor) || dim_size == size;
    };
    auto repeats = [&](Value v, const TensorFactors& f) {
      return RepeatsAlong(v, f, factor, size);
    };
    if (size > 1 && rule.kinds[factor] == FactorKind::kParallel &&
        llvm::all_of_zip(rule.result, ShapeOf(result), spans) &&
        llvm::all_of_zip(op->getOperands(), rule.operands, repeats)) {
      repeated.push_back(factor);
    }
  }
  if (repeated.empty()) return nullptr;

  auto narrowed = [&](Value value, const TensorFactors& factors) {
    SmallVector<int64_t> shape(ShapeOf(value));
    for (auto [size, dim] : llvm::zip(shape, factors)) {
      if (llvm::any_of(dim, [&](int f) { return llvm::is_contained(repeated, f); })) size = 1;
    }
    return b.Type(ElementTypeOf(value), shape);
  };
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, factors] : llvm::zip(operands, rule.operands)) {
    const TensorType type = narrowed(operand, factors);
    if (const std::optional<HostTensor> splat = SplatValue(operand)) {
      operand = b.Constant(type, *splat);
    } else if (auto broadcast = Producer<BroadcastOp>(operand)) {
      operand = b.Broadcast(broadcast.getInput(), type, broadcast.getDims());
    }
  }
  Operation* slice = b.ops().clone(*op);
  slice->setOperands(operands);
  slice->getResult(0).setType(narrowed(result, rule.result));
  return b.BroadcastTo(slice->getResult(0), ShapeOf(result));
}

}  // namespace apcc
