// Copies each operand that its kernel cannot read through strides.
#include "absl/container/flat_hash_set.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/fusion/canonical_einsum.h"
#include "passes/fusion/scatter_bases.h"
#include "passes/fusion/views.h"
#include "passes/passes.h"
#include "passes/simplify/equal_constants.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"
#include "passes/support/op_signature.h"

namespace apcc {

#define GEN_PASS_DEF_RESOLVEVIEWSPASS
#include "passes/passes.h.inc"

namespace {

void CopyOperand(mlir::OpOperand& operand) {
  operand.set(Builder(operand.getOwner()).Copy(operand.get()));
}

// An elementwise kernel steps through all its operands with one set of loops.
void ShareLoops(llvm::MutableArrayRef<mlir::OpOperand> operands, Loops loops) {
  for (mlir::OpOperand& operand : operands) {
    if (std::optional<Loops> common = CommonLoops(loops, ViewOf(operand.get()).loops())) {
      loops = *std::move(common);
    } else {
      CopyOperand(operand);
    }
  }
}

class Resolver {
 public:
  void Resolve(Operation* op) {
    if (llvm::isa<OutputOp>(op)) return ResolveOutput(op->getOpOperand(0));
    if (auto assign = llvm::dyn_cast<AssignOp>(op)) return CopyIfState(assign.getValueMutable());
    if (op->getNumOperands() == 0 || llvm::isa<AccumulatorOp>(op)) return;
    const OpSignature signature = KernelSignatureOf(op);
    if (right_as_they_are_.contains(signature)) return;
    CopyUnreadable(op);
    if (auto einsum = llvm::dyn_cast<EinsumOp>(op); einsum && !FindMatmulViews(einsum)) {
      return CanonicalizeEinsum(einsum);
    }
    if (KernelSignatureOf(op) == signature) right_as_they_are_.insert(signature);
  }

 private:
  static void CopyUnreadable(Operation* op) {
    if (IsView(op)) {
      if (!FindView(op->getResult(0))) CopyOperand(op->getOpOperand(0));
    } else if (llvm::isa<MapOp>(op)) {
      ShareLoops(op->getOpOperands(), {LocalCount(op->getResult(0))});
    } else if (auto reduce = llvm::dyn_cast<ReduceOp>(op)) {
      ShareLoops(op->getOpOperands(), ReductionTarget(reduce).loops());
    } else if (auto concat = llvm::dyn_cast<ConcatOp>(op)) {
      for (auto [operand, target] : llvm::zip(op->getOpOperands(), ConcatTargets(concat))) {
        ShareLoops(operand, target.loops());
      }
    } else if (llvm::isa<AttentionOp, AttentionBackwardOp>(op)) {
      ResolveAttention(op);
    } else {
      ResolveKernel(op);
    }
  }

  // An output owns its buffer.
  void ResolveOutput(mlir::OpOperand& operand) {
    Value root = RootOf(operand.get());
    if (IsSource(root.getDefiningOp()) || AnyReader(root, llvm::IsaPred<AssignOp>) ||
        !IsWholeBuffer(operand.get()) || !outputs_.insert(root).second) {
      CopyOperand(operand);
    }
  }

  // The copy is made before any assignment, since one of them may overwrite that state.
  static void CopyIfState(mlir::OpOperand& operand) {
    if (!llvm::isa<StateOp>(RootOf(operand.get()).getDefiningOp())) return;
    Builder builder(operand.getOwner());
    builder.ops().setInsertionPointAfterValue(operand.get());
    operand.set(builder.Copy(operand.get()));
  }

  static void ResolveAttention(Operation* op) {
    const auto terms = op->getAttrOfType<AttentionAttr>("spec").getTerms();
    for (auto [operand, term] : llvm::zip(op->getOpOperands(), terms)) {
      const std::optional<Loops> strides = StridesPerDim(operand.get());
      const bool is_matrix = term.ends_with("d") || term.ends_with("e");
      auto repeats = [](const LocalSize& stride) { return stride.scale == 0; };
      if (SplatValue(operand.get()) || !strides ||
          (is_matrix && (!strides->back().IsOne() || llvm::any_of(*strides, repeats)))) {
        CopyOperand(operand);
      }
    }
  }

  static void ResolveKernel(Operation* op) {
    const bool is_einsum = llvm::isa<EinsumOp>(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (SplatValue(operand.get()) || (!is_einsum && !ViewOf(operand.get()).IsDense())) {
        CopyOperand(operand);
      }
    }
  }

  llvm::DenseSet<Value> outputs_;
  absl::flat_hash_set<OpSignature> right_as_they_are_;
};

struct ResolveViewsPass : impl::ResolveViewsPassBase<ResolveViewsPass> {
  void runOnOperation() override {
    AddScatterBases(getOperation());
    MergeConstants(getOperation());
    Resolver resolver;
    for (Operation& op : llvm::make_early_inc_range(*getOperation().getBody())) {
      resolver.Resolve(&op);
    }
    EraseUnused(*getOperation().getBody());
  }
};

}  // namespace
}  // namespace apcc
