// Rewrites that keep a value's type and meaning, and make the program smaller.
#include "ir/dialect/builder.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"

namespace apcc {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/passes.h.inc"

namespace {

// Larger constants would make the plan grow with the batch and the sequence.
constexpr int64_t kLargestFolded = 1024;

// The op that defines `value`, unless the user annotated it.
template <typename Op>
Op Producer(Value value) {
  auto op = value.getDefiningOp<Op>();
  return op && !op->hasAttr(kAnnotationAttr) ? op : nullptr;
}

bool IsEmpty(Value value) { return TypeOf(value).getNumElements() == 0; }

// The operands are constants, iotas or empty.
Value Evaluate(Builder& b, Computation op, bool as_scalars) {
  SmallVector<HostTensor, 3> values;
  for (Value operand : op->getOperands()) {
    if (IsEmpty(operand)) {
      values.push_back(HostTensor::Zeros(ElementTypeOf(operand), ShapeOf(operand)));
    } else if (std::optional<HostTensor> splat = as_scalars ? SplatValue(operand) : std::nullopt) {
      values.push_back(*std::move(splat));
    } else {
      values.push_back(*operand.getDefiningOp<Computation>().evaluate({}));
    }
  }
  const auto inputs = llvm::to_vector_of<const HostTensor*>(llvm::make_pointer_range(values));
  // An op that fails is left to fail at run time, under its name.
  const absl::StatusOr<HostTensor> folded = op.evaluate(inputs);
  return folded.ok() ? b.Constant(TypeOf(op->getResult(0)), *folded) : nullptr;
}

Value FoldConstants(Builder& b, Computation op) {
  Value result = op->getResult(0);
  if (llvm::isa<ConstantOp, IotaOp>(op)) return nullptr;
  if (IsEmpty(result)) return b.SplatLike(result, 0);
  if (llvm::all_of(op->getOperands(), IsEmpty)) return Evaluate(b, op, /*as_scalars=*/false);
  auto is_known = [](Value v) { return llvm::isa<ConstantOp, IotaOp>(v.getDefiningOp()); };
  if (!llvm::all_of(op->getOperands(), is_known)) return nullptr;

  auto is_small = [](Value v) { return TypeOf(v).getNumElements() <= kLargestFolded; };
  if (const std::optional<HostTensor> splat = SplatValue(op->getOperand(0)); splat && IsView(op)) {
    return b.Constant(TypeOf(result), *splat);
  }
  if (llvm::isa<MapOp>(op) &&
      llvm::all_of(op->getOperands(), [](Value v) { return SplatValue(v).has_value(); })) {
    return Evaluate(b, op, /*as_scalars=*/true);
  }
  if (!is_small(result) || !llvm::all_of(op->getOperands(), is_small)) return nullptr;
  return Evaluate(b, op, /*as_scalars=*/false);
}

Value Simplify(Builder& b, MapOp op) {
  Value x = op.getInputs().front();
  Value y = op.getInputs().back();
  switch (op.getFunction()) {
    case proto::CONVERT:
      return x;  // Only taken if the types agree.
    case proto::ADD:
      // -0.0 + 0.0 is 0.0, so floats are left alone.
      if (IsFloat(ElementTypeOf(x))) return nullptr;
      return IsSplatOf(y, 0) ? x : (IsSplatOf(x, 0) ? y : nullptr);
    case proto::MUL:
    case proto::AND:
      return IsSplatOf(y, 1) ? x : (IsSplatOf(x, 1) ? y : nullptr);
    case proto::DIV:
      return IsSplatOf(y, 1) ? x : nullptr;
    case proto::POW:
      if (IsSplatOf(y, 1)) return x;
      if (IsSplatOf(y, 2)) return b.Mul(x, x);
      return IsSplatOf(y, 3) ? b.Mul(b.Mul(x, x), x) : nullptr;
    case proto::SELECT:
      return IsSplatOf(x, 1) ? op.getInputs()[1] : (IsSplatOf(x, 0) ? y : nullptr);
    default:
      return nullptr;
  }
}

Value Simplify(Builder& b, ReshapeOp op) {
  auto inner = Producer<ReshapeOp>(op.getInput());
  return inner ? b.Reshape(inner.getInput(), op.getType()) : op.getInput();
}

Value Simplify(Builder& b, BroadcastOp op) {
  auto inner = Producer<BroadcastOp>(op.getInput());
  if (!inner) return nullptr;
  return b.Broadcast(inner.getInput(), op.getType(), Pick(op.getDims(), inner.getDims()));
}

std::string Equation(llvm::StringRef left, llvm::StringRef right, llvm::StringRef result) {
  return (left + "," + right + "->" + result).str();
}

Value Simplify(Builder& b, TransposeOp op) {
  if (llvm::is_sorted(op.getOrder())) return op.getInput();
  if (auto inner = Producer<TransposeOp>(op.getInput())) {
    return b.Transpose(inner.getInput(), Pick(inner.getOrder(), op.getOrder()));
  }
  auto einsum = Producer<EinsumOp>(op.getInput());
  if (!einsum || !einsum->hasOneUse()) return nullptr;
  const auto [left, right, result] = einsum.getTerms();
  std::string permuted;
  for (int64_t d : op.getOrder()) permuted += result[d];
  b.set_location(einsum.getLoc());
  return b.Create<EinsumOp>(op.getType(), Equation(left, right, permuted), einsum.getLhs(),
                            einsum.getRhs());
}

Value Simplify(Builder& b, EinsumOp op) {
  const auto terms = op.getTerms();
  std::array<std::string, 2> labels = {terms[0].str(), terms[1].str()};
  std::array<Value, 2> operands = {op.getLhs(), op.getRhs()};
  for (int i : {0, 1}) {
    auto transpose = Producer<TransposeOp>(operands[i]);
    if (!transpose) continue;
    for (auto [label, d] : llvm::zip(terms[i], transpose.getOrder())) labels[i][d] = label;
    operands[i] = transpose.getInput();
  }
  if (llvm::equal(operands, op.getOperands())) return nullptr;
  return b.Create<EinsumOp>(op.getType(), Equation(labels[0], labels[1], terms[2]), operands[0],
                            operands[1]);
}

Value Replacement(Builder& b, Computation op) {
  if (Value folded = FoldConstants(b, op)) return folded;
  if (auto map = llvm::dyn_cast<MapOp>(*op)) return Simplify(b, map);
  if (auto reshape = llvm::dyn_cast<ReshapeOp>(*op)) return Simplify(b, reshape);
  if (auto broadcast = llvm::dyn_cast<BroadcastOp>(*op)) return Simplify(b, broadcast);
  if (auto transpose = llvm::dyn_cast<TransposeOp>(*op)) return Simplify(b, transpose);
  if (auto einsum = llvm::dyn_cast<EinsumOp>(*op)) return Simplify(b, einsum);
  return nullptr;
}

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  // Every rule looks only at an op's producers, which are already simple, so one sweep is enough.
  void runOnOperation() override {
    mlir::Block& body = *getOperation().getBody();
    for (Operation& op : llvm::make_early_inc_range(body)) {
      auto computation = llvm::dyn_cast<Computation>(op);
      if (!computation || op.hasAttr(kAnnotationAttr)) continue;
      Builder builder(&op);
      Value replacement = Replacement(builder, computation);
      if (!replacement || replacement.getType() != op.getResult(0).getType()) continue;
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
    }
    EraseUnused(body);
    mlir::IRRewriter rewriter(&getContext());
    mlir::eliminateCommonSubExpressions(rewriter, getAnalysis<mlir::DominanceInfo>(),
                                        getOperation());
  }
};

}  // namespace
}  // namespace apcc
