#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/fusion/views.h"
#include "passes/passes.h"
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

// The labels of `term` in the order of `order`.
std::string Sorted(llvm::StringRef term, llvm::StringRef order) {
  std::string labels;
  llvm::copy_if(order, std::back_inserter(labels), [&](char c) { return term.contains(c); });
  return labels;
}

Value Permute(Builder& b, Value value, llvm::StringRef from, llvm::StringRef to) {
  SmallVector<int64_t> order;
  for (char label : to) order.push_back(static_cast<int64_t>(from.find(label)));
  return b.Transpose(value, order);
}

// Dense operands in the order [batch, m, k] and [batch, k, n] always suit.
void CanonicalizeEinsum(EinsumOp op) {
  const auto [left, right, result] = op.getTerms();
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (char label : result) {
    (!right.contains(label) ? rows : (left.contains(label) ? batch : columns)) += label;
  }
  llvm::copy_if(left, std::back_inserter(summed),
                [term = result](char c) { return !term.contains(c); });
  const std::string order = batch + rows + summed + columns;

  Builder b(op);
  auto arrange = [&](Value operand, llvm::StringRef term) {
    Value permuted = Permute(b, operand, term, Sorted(term, order));
    if (!FindView(permuted)) permuted = Permute(b, b.Copy(operand), term, Sorted(term, order));
    return ViewOf(permuted).IsDense() ? permuted : b.Copy(permuted);
  };
  Value lhs = arrange(op.getLhs(), left);
  Value rhs = arrange(op.getRhs(), right);
  const std::string product_labels = Sorted(result, order);
  Value product =
      b.Einsum(Sorted(left, order) + "," + Sorted(right, order) + "->" + product_labels, lhs, rhs);
  const Sharding& layout = ShardingOf(op);
  product.setType(WithSharding(TypeOf(product),
                               ShardingOf(product).WithPartial(layout.partial, layout.reduction)));
  Value replacement = Permute(b, product, product_labels, result);
  replacement.setType(op.getType());
  op.replaceAllUsesWith(replacement);
  op.erase();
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

// x + scatter_add(picks) is a scatter_add onto x, which touches only the picked rows.
void AbsorbIntoScatter(MapOp add) {
  for (int side : {0, 1}) {
    auto scatter = add.getOperand(side).getDefiningOp<ScatterAddOp>();
    if (!scatter || scatter.getBase() || !scatter->hasOneUse()) continue;
    scatter.getBaseMutable().assign(add.getOperand(1 - side));
    scatter->moveBefore(add);
    add.replaceAllUsesWith(scatter.getResult());
    return add.erase();
  }
}

// A plan loads each constant once, however many passes made it.
void MergeConstants(ProgramOp program) {
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, Value> first;
  for (ConstantOp op : program.getOps<ConstantOp>()) {
    const auto [known, added] = first.try_emplace({op.getValue(), op.getType()}, op);
    if (!added) op.replaceAllUsesWith(known->second);
  }
}

struct ResolveViewsPass : impl::ResolveViewsPassBase<ResolveViewsPass> {
  void runOnOperation() override {
    for (MapOp map : llvm::make_early_inc_range(getOperation().getOps<MapOp>())) {
      if (map.getFunction() == proto::ADD) AbsorbIntoScatter(map);
    }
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
