// Copies each operand that its kernel cannot read through strides.
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/fusion/canonical_einsum.h"
#include "passes/fusion/scatter_bases.h"
#include "passes/fusion/views.h"
#include "passes/passes.h"
#include "passes/simplify/equal_constants.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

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
    if (IsView(op)) {
      if (!FindView(op->getResult(0))) CopyOperand(op->getOpOperand(0));
    } else if (llvm::isa<MapOp>(op)) {
      ShareLoops(op->getOpOperands(), {LocalCount(op->getResult(0))});
    } else if (auto reduce = llvm::dyn_cast<ReduceOp>(op)) {
      ShareLoops(op->getOpOperands(), ReductionTarget(reduce).loops());
    } else if (auto concat = llvm::dyn_cast<ConcatOp>(op)) {
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        ShareLoops(operand, ConcatTarget(concat, operand.getOperandNumber()).loops());
      }
    } else if (llvm::isa<OutputOp>(op)) {
      // An output owns its buffer.
      Value root = RootOf(op->getOperand(0));
      if (IsSource(root.getDefiningOp()) || AnyReader(root, llvm::IsaPred<AssignOp>) ||
          !IsWholeBuffer(op->getOperand(0)) || !outputs_.insert(root).second) {
        CopyOperand(op->getOpOperand(0));
      }
    } else if (auto assign = llvm::dyn_cast<AssignOp>(op)) {
      CopyIfState(assign.getValueMutable());
    } else if (llvm::isa<AttentionOp, AttentionBackwardOp>(op)) {
      ResolveAttention(op);
    } else if (!llvm::isa<AccumulatorOp>(op)) {
      ResolveKernel(op);
    }
  }

 private:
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
    auto einsum = llvm::dyn_cast<EinsumOp>(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (SplatValue(operand.get()) || (!einsum && !ViewOf(operand.get()).IsDense())) {
        CopyOperand(operand);
      }
    }
    if (einsum && !FindMatmulViews(einsum)) CanonicalizeEinsum(einsum);
  }

  llvm::DenseSet<Value> outputs_;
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
