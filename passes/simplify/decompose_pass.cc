#include "ir/dialect/builder.h"
#include "passes/passes.h"

namespace apcc {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/passes.h.inc"

namespace {

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    for (Composite op : llvm::make_early_inc_range(getOperation().getOps<Composite>())) {
      // The order of a sum's terms is partitioning's to choose.
      if (llvm::isa<SumOp>(op)) continue;
      Builder builder(op);
      Value result = op->getResult(0);
      result.replaceAllUsesWith(builder.Reshard(op.decompose(builder), TypeOf(result)));
      op.erase();
    }
  }
};

}  // namespace
}  // namespace apcc
