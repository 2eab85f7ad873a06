#include "ir/dialect/builder.h"
#include "ir/layout/axis_sets.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_MOVECASTSPASS
#include "passes/passes.h.inc"

namespace {

// Whether elements go to other ranks, and as they are.
bool OnlyCarries(ReshardOp op) {
  const Sharding& from = ShardingOf(op.getInput());
  const Sharding& to = ShardingOf(op);
  // The types in which weights and gradients travel are the job's choice.
  if (!from.partial.empty() || op->hasAttr(kBucketAttr) || op->hasAttr(kGradientAttr)) return false;
  return to.Without(AxesNotIn(to.SplitAxes(), from.SplitAxes())) != from;
}

// The bytes that `op` adds to an element, or 0 unless it is a cast.
int Widening(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map || map.getFunction() != proto::CONVERT) return 0;
  return ByteWidth(ElementTypeOf(map.getType())) - ByteWidth(ElementTypeOf(map.getOperand(0)));
}

// `op`, reading `input` and giving `type`.
Value Repeat(Builder& b, Operation* op, Value input, TensorType type) {
  Operation* copy = b.ops().clone(*op);
  copy->setOperand(0, input);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

void WidenAfter(ReshardOp op) {
  while (Widening(op.getInput().getDefiningOp()) > 0) {
    Operation* cast = op.getInput().getDefiningOp();
    // The state may have been assigned by the time of the reshard.
    if (RootOf(cast->getOperand(0)).getDefiningOp<StateOp>()) return;
    const TensorType wide = op.getType();
    op.getInputMutable().set(cast->getOperand(0));
    op.getResult().setType(WithElementType(wide, ElementTypeOf(op.getInput())));
    Builder builder(op);
    builder.ops().setInsertionPointAfter(op);
    Value widened = Repeat(builder, cast, op, wide);
    op.getResult().replaceAllUsesExcept(widened, widened.getDefiningOp());
    if (cast->use_empty()) cast->erase();
  }
}

void NarrowBefore(ReshardOp op) {
  while (op->hasOneUse() && Widening(*op->user_begin()) < 0) {
    Operation* cast = *op->user_begin();
    const ElementType narrow = ElementTypeOf(cast->getResult(0));
    Builder builder(op);
    op.getInputMutable().set(
        Repeat(builder, cast, op.getInput(), WithElementType(TypeOf(op.getInput()), narrow)));
    op.getResult().setType(WithElementType(op.getType(), narrow));
    cast->replaceAllUsesWith(op);
    cast->erase();
  }
}

struct MoveCastsPass : impl::MoveCastsPassBase<MoveCastsPass> {
  void runOnOperation() override {
    for (ReshardOp op : llvm::to_vector(getOperation().getOps<ReshardOp>())) {
      if (FindSharding(TypeOf(op.getInput())) == nullptr || !OnlyCarries(op)) continue;
      NarrowBefore(op);
      WidenAfter(op);
    }
  }
};

}  // namespace
}  // namespace apcc
