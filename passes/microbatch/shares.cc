#include "passes/microbatch/shares.h"

#include "passes/microbatch/pieces.h"
#include "passes/support/block_order.h"

namespace apcc::microbatch {
namespace {

// The operands from `first` to before `end`, in which an op is linear if they change together.
struct Terms {
  size_t first = 0;
  size_t end = 0;
};

Terms TermsOf(MapOp op, size_t share) {
  const bool gives_floats = IsFloat(ElementTypeOf(op.getType()));
  switch (op.getFunction()) {
    case proto::ADD:
    case proto::SUB:
      return {0, 2};
    case proto::MUL:
      return {share, share + 1};
    case proto::NEG:
      return {0, 1};
    case proto::DIV:
    case proto::CONVERT:
      return gives_floats ? Terms{0, 1} : Terms{};
    case proto::SELECT:
      return {1, 3};
    default:
      return {};
  }
}

// `share` is the first operand that is one.
Terms TermsOf(Operation* op, size_t share) {
  if (auto map = llvm::dyn_cast<MapOp>(op)) return TermsOf(map, share);
  if (llvm::isa<SumOp, ConcatOp, ByModeOp>(op)) return {0, op->getNumOperands()};
  if (llvm::isa<EinsumOp>(op)) return {share, share + 1};
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  if (IsView(op) || (reduce && reduce.getKind() == proto::SUM) ||
      llvm::isa<ScanOp, GatherOp, ScatterAddOp, DropoutOp, StopGradientOp, ConstraintOp>(op)) {
    return {0, 1};
  }
  return {};
}

// Lets each data-parallel rank keep its own part of the share, until the step ends.
void ReduceLater(MapOp op, Terms terms) {
  if (ByteWidth(ElementTypeOf(op.getType())) < 4 || op->hasAttr(kAnnotationAttr)) return;
  if (op.getFunction() == proto::SUB) {
    // Partitioning adds partial sums, but does not subtract them.
    Value negated = Builder(op).Map(proto::NEG, op.getOperand(1));
    ReduceLater(negated.getDefiningOp<MapOp>(), {0, 1});
    op.setFunction(proto::ADD);
    op->setOperand(1, negated);
  } else if (terms.end - terms.first == 1) {
    if (terms.first == 1) op->setOperands({op.getOperand(1), op.getOperand(0)});
    op->setDiscardableAttr(kReduceLaterAttr, mlir::UnitAttr::get(op.getContext()));
  }
}

}  // namespace

Value EqualShare(Builder& b, Value value, int64_t count) {
  const auto divisor = static_cast<double>(count);
  const std::optional<HostTensor> splat = SplatValue(value);
  return splat ? b.SplatLike(value, splat->AsDouble(0) / divisor) : b.Div(value, divisor);
}

Value ShareOfResult(Operation* op, ArrayRef<Value> shares, int64_t count) {
  const Terms terms =
      TermsOf(op, llvm::find_if(shares, [](Value share) { return !!share; }) - shares.begin());
  Builder b = BuilderAfter(op->getResult(0));
  SmallVector<Value> operands(op->getOperands());
  for (auto [i, operand, share] : llvm::enumerate(operands, shares)) {
    if (i < terms.first || i >= terms.end) {
      if (share) return nullptr;
    } else if (share) {
      operand = share;
    } else if (IsFloat(ElementTypeOf(operand))) {
      operand = EqualShare(b, operand, count);
    } else if (!IsSplatOf(operand, 0)) {
      return nullptr;
    }
  }
  Operation* linear = b.ops().clone(*op);
  linear->setOperands(operands);
  if (auto map = llvm::dyn_cast<MapOp>(linear)) ReduceLater(map, terms);
  return linear->getResult(0);
}

}  // namespace apcc::microbatch
