// Moves each group of groups.h into a fusion op.
#include "ir/dialect/builder.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "mlir/IR/IRMapping.h"
#include "passes/fusion/epilogues.h"
#include "passes/fusion/groups.h"
#include "passes/passes.h"
#include "passes/precision/widening.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {

#define GEN_PASS_DEF_FUSEPASS
#include "passes/passes.h.inc"

namespace {

class FusionBuilder {
 public:
  explicit FusionBuilder(ArrayRef<Operation*> group)
      : group_(group), members_(group.begin(), group.end()), inside_(group.back()->getContext()) {}

  void Build() {
    auto body = std::make_unique<mlir::Block>();
    inside_.setInsertionPointToEnd(body.get());
    SmallVector<Value> results;
    SmallVector<Value> yielded;
    for (Operation* op : group_) {
      Value inner = CloneInside(op);
      if (!AnyReader(op->getResult(0), [&](Operation* user) { return !members_.contains(user); })) {
        continue;
      }
      results.push_back(op->getResult(0));
      yielded.push_back(inner);
    }
    Builder builder(group_.back());
    inside_.create<YieldOp>(group_.back()->getLoc(), yielded);
    auto fusion = builder.Create<FusionOp>(mlir::ValueRange(results).getTypes(), inputs_);
    fusion.getRegion().push_back(body.release());

    for (Operation* op : llvm::reverse(group_)) op->dropAllReferences();
    for (auto [old_result, result] : llvm::zip(results, fusion.getResults())) {
      old_result.replaceAllUsesWith(result);
      GatherViews(result);
    }
    for (Operation* op : group_) EraseWithViews(op);
  }

 private:
  Value CloneInside(Operation* op) {
    for (Value operand : op->getOperands()) Bring(operand);
    return inside_.clone(*op, inner_)->getResult(0);
  }

  // Splats and views of members are copied in. Any other value becomes an argument.
  void Bring(Value value) {
    if (inner_.contains(value)) return;
    if (SplatValue(value) || members_.contains(RootOf(value).getDefiningOp())) {
      CloneInside(value.getDefiningOp());
      return;
    }
    inputs_.push_back(value);
    inner_.map(value, inside_.getBlock()->addArgument(value.getType(), value.getLoc()));
  }

  static void EraseWithViews(Operation* op) {
    while (!op->use_empty()) EraseWithViews(*op->user_begin());
    op->erase();
  }

  ArrayRef<Operation*> group_;
  llvm::SmallPtrSet<Operation*, 16> members_;
  mlir::OpBuilder inside_;
  mlir::IRMapping inner_;
  SmallVector<Value> inputs_;
};

void WrapEachOp(mlir::Block& body) {
  SmallVector<Operation*> ops;
  llvm::copy_if(llvm::make_pointer_range(body), std::back_inserter(ops), IsMapOrReduce);
  for (Operation* op : ops) FusionBuilder(op).Build();
  EraseUnused(body);
}

struct FusePass : impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    if (!merge) return WrapEachOp(*getOperation().getBody());
    SinkWidenings(getOperation());
    EraseUnused(*getOperation().getBody());
    for (const auto& group : FindFusionGroups(getOperation())) FusionBuilder(group).Build();
    EraseUnused(*getOperation().getBody());
    MakeEpilogues(getOperation());
    EraseUnused(*getOperation().getBody());
  }
};

}  // namespace
}  // namespace apcc
