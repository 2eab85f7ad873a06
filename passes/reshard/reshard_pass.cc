// Emits the steps that reshard_plan.h chooses.
#include "ir/dialect/builder.h"
#include "passes/passes.h"
#include "passes/reshard/reshard_plan.h"
#include "passes/reshard/wire_order.h"
#include "passes/support/job_option.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_RESHARDPASS
#include "passes/passes.h.inc"

namespace {

using Kind = ReshardStep::Kind;

proto::CollectiveKind CollectiveOf(Kind kind) {
  switch (kind) {
    case Kind::kAllReduce:
      return proto::ALL_REDUCE;
    case Kind::kReduceScatter:
      return proto::REDUCE_SCATTER;
    case Kind::kAllGather:
      return proto::ALL_GATHER;
    case Kind::kAllToAll:
      return proto::ALL_TO_ALL;
    case Kind::kPermute:
      return proto::PERMUTE;
    default:
      return proto::SEND_RECV;
  }
}

Value EmitStep(Builder& b, Value value, const ReshardStep& step) {
  const TensorType type = WithSharding(TypeOf(value), step.result);
  if (step.kind == Kind::kSlice) return Reblock(b, "slice", value, step.result, type);
  return FinishCollective(b, StartCollective(b, CollectiveOf(step.kind), value, type));
}

// `result` is the end of the path that replaces `op`.
void HandOnMarks(ReshardOp op, Value result) {
  int64_t steps_left = 0;
  for (; result != op.getInput(); result = result.getDefiningOp()->getOperand(0)) {
    auto collective = result.getDefiningOp<CollectiveOp>();
    if (!collective) continue;
    collective->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    collective->setDiscardableAttr(kStepsLeftAttr,
                                   mlir::Builder(op.getContext()).getI64IntegerAttr(steps_left++));
  }
}

struct ReshardPass : impl::ReshardPassBase<ReshardPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Cluster> machines = ClusterFromOption(cluster.getValue(), getOperation());
    if (!machines) return signalPassFailure();
    ReshardPlanner planner(*std::move(machines));
    for (ReshardOp op : llvm::make_early_inc_range(getOperation().getOps<ReshardOp>())) {
      Value value = op.getInput();
      if (!ShardingOf(op).partial.empty() && value.getType() != op.getType()) {
        op.emitOpError("cannot make a value partial");
        return signalPassFailure();
      }
      Builder builder(op);
      const int64_t width = ByteWidth(ElementTypeOf(value));
      for (const ReshardStep& step : planner.Plan(ShardingOf(value), ShardingOf(op), width).steps) {
        value = EmitStep(builder, value, step);
      }
      if (op->hasAttr(kBucketAttr) || op->hasAttr(kGradientAttr)) HandOnMarks(op, value);
      op.replaceAllUsesWith(value);
      op.erase();
    }
  }
};

}  // namespace
}  // namespace apcc
