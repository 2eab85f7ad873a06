#include <numeric>
#include "ir/dialect/builder.h"
#include "ir/plan/axis_parts.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/traffic.h"
#include "passes/weights/visits.h"
#include "passes/weights/zero_layout.h"

namespace apcc {

#define GEN_PASS_DEF_GATHERWEIGHTSPASS
#include "passes/passes.h.inc"

namespace {

class Gatherer {
 public:
  explicit Gatherer(const proto::Zero& zero) : zero_(zero) {}

  void Serve(ArrayRef<Visit> visits) {
    const int64_t ahead = zero_.has_prefetch() ? zero_.prefetch() : 1;
    for (int64_t i = 0; i < std::ssize(visits); ++i) {
      ++bucket_;
      for (const auto& [op, operands] : visits[i].reads) {
        auto copy = llvm::cast<WorkingCopyOp>(op);
        Held& held = held_[op];
        if (!held.values.contains(copy.getResult()) || IsReleased(copy)) {
          // What is kept exists only once its own visit has begun.
          const int64_t start = std::max(i - ahead, held.kept ? held.last_visit + 1 : 0);
          Gather(copy, held, visits[start].first, visits[i].first);
        }
        held.last_visit = i;
        for (mlir::OpOperand* operand : operands) {
          mlir::OpBuilder ops(operand->getOwner());
          operand->set(Derive(ops, operand->get(), held.values));
        }
      }
    }
  }

 private:
  struct Held {
    // From the working copy, and from its views and reshards, to what stands for them.
    mlir::IRMapping values;
    // What later gathers start from, if not the stored shards.
    Value kept;
    int64_t last_visit = 0;
  };

  static Axes GatheredAxes(WorkingCopyOp copy) {
    return PartsOutside(ShardingOf(copy.getParameter()).SplitAxes(), ShardingOf(copy).SplitAxes());
  }

  bool IsReleased(WorkingCopyOp copy) const {
    return copy.getZero() == 3 && !zero_.keep_whole() && zero_.keep_sharded_over() != 1 &&
           !GatheredAxes(copy).empty();
  }

  // The gather starts before `start`, and `use` is the visit's first op.
  void Gather(WorkingCopyOp copy, Held& held, Operation* start, Operation* use) {
    Operation* source = copy.getParameter().getDefiningOp();
    const bool moves = ShardingOf(copy) != ShardingOf(copy.getParameter());
    Operation* place = moves ? start : use;
    // Shards from another mesh may arrive later than that.
    if (!llvm::isa<StateOp>(source) && place->isBeforeInBlock(source)) source->moveBefore(place);

    Builder builder(place);
    builder.set_location(copy.getLoc());
    Value whole =
        held.kept ? held.kept : builder.Convert(copy.getParameter(), ElementTypeOf(copy.getType()));
    if (moves) {
      auto gather = builder.Create<ReshardOp>(copy.getType(), whole);
      gather->setDiscardableAttr(kBucketAttr, builder.ops().getI64IntegerAttr(bucket_));
      gather->setDiscardableAttr(kPrefetchAttr, builder.ops().getUnitAttr());
      whole = gather;
    }
    held.values.clear();
    held.values.map(copy.getResult(), whole);
    if (held.kept || !IsReleased(copy) || !zero_.has_keep_sharded_over()) return;

    const Axes axes = GatheredAxes(copy);
    const std::optional<Axes> near =
        InnermostParts(axes, std::gcd(zero_.keep_sharded_over(), GroupSize(axes)));
    if (!near || *near == axes) return;
    builder.ops().setInsertionPoint(use);
    held.kept = builder.Reshard(
        whole, WithSharding(copy.getType(), NestInnermost(ShardingOf(copy), *near)));
  }

  static Value Derive(mlir::OpBuilder& ops, Value value, mlir::IRMapping& known) {
    if (!known.contains(value)) {
      Derive(ops, value.getDefiningOp()->getOperand(0), known);
      ops.clone(*value.getDefiningOp(), known);
    }
    return known.lookup(value);
  }

  const proto::Zero& zero_;
  llvm::DenseMap<Operation*, Held> held_;
  int64_t bucket_ = 0;
};

struct GatherWeightsPass : impl::GatherWeightsPassBase<GatherWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return signalPassFailure();
    const std::vector<std::vector<Visit>> meshes = FindVisits(program);
    if (meshes.empty()) return;
    mlir::Block& body = *program.getBody();
    // A gather may start before the place where the model declares its parameter.
    Operation* first_other = &*llvm::find_if_not(body, llvm::IsaPred<StateOp>);
    for (StateOp state : llvm::to_vector(program.getOps<StateOp>())) state->moveBefore(first_other);
    Gatherer gatherer(settings->zero());
    for (const std::vector<Visit>& visits : meshes) gatherer.Serve(visits);
    EraseUnused(body);
  }
};

}  // namespace
}  // namespace apcc
