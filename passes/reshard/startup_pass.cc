#include "ir/dialect/builder.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"

namespace apcc {

#define GEN_PASS_DEF_STARTUPPASS
#include "passes/passes.h.inc"

namespace {

struct StartupPass : impl::StartupPassBase<StartupPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const auto states = llvm::to_vector(program.getOps<StateOp>());
    Builder builder(mlir::OpBuilder::atBlockBegin(program.getBody()), program.getLoc());
    builder.Create<SectionOp>("startup");
    SectionOp first = FindSection(program, "prologue");
    if (!first) first = builder.Create<SectionOp>("forward");
    for (StateOp state : states) {
      state->moveBefore(first);
      // Any rank fills memory faster than it receives.
      if (state.getFillAttr() || ShardingOf(state).ReplicatedAxes().empty()) continue;
      builder.ops().setInsertionPoint(first);
      builder.set_location(state.getLoc());
      builder.Create<CollectiveOp>(mlir::TypeRange(), proto::BROADCAST, state.getResult());
    }
  }
};

}  // namespace
}  // namespace apcc
