#include <numeric>
#include "ir/dialect/builder.h"
#include "ir/plan/axis_parts.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "passes/support/traffic.h"
#include "passes/weights/visits.h"
#include "passes/weights/zero_layout.h"

namespace apcc {

#define GEN_PASS_DEF_GATHERWEIGHTSPASS
#include "passes/passes.h.inc"

namespace {

class Gatherer {
 public:
  Gatherer(const proto::Zero& zero, bool loops) : zero_(zero), loops_(loops) {}

  void Serve(ArrayRef<Visit> visits) {
    const int64_t ahead = zero_.has_prefetch() ? zero_.prefetch() : 1;
    for (int64_t i = 0; i < std::ssize(visits); ++i) {
      ++bucket_;
      for (const auto& [op, operands] : visits[i].reads) {
        auto copy = llvm::cast<WorkingCopyOp>(op);
        Held& held = held_[op];
        if (!held.values.contains(copy.getResult()) || IsReleased(copy)) {
          // What is kept exists only once its own visit has begun.
          const int64_t start =
              std::max({i - ahead, visits[i].first_of_call, held.kept ? held.last_visit + 1 : 0});
          Gather(copy, held, visits[start].first, visits[i].first);
        }
        held.last_visit = i;
        for (mlir::OpOperand* operand : operands) {
          mlir::OpBuilder ops(operand->getOwner());
          operand->set(Derive(ops, operand->get(), held.values));
          if (!IsReleased(copy)) RunOnce(operand->get());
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
    auto gather = [&](Value shards, TensorType type) -> Value {
      if (shards.getType() == type) return shards;
      auto reshard = builder.Create<ReshardOp>(type, shards);
      reshard->setDiscardableAttr(kBucketAttr, builder.ops().getI64IntegerAttr(bucket_));
      reshard->setDiscardableAttr(kPrefetchAttr, builder.ops().getUnitAttr());
      return reshard;
    };
    const std::optional<TensorType> to_keep = held.kept ? std::nullopt : KeptType(copy);
    Value shards =
        held.kept ? held.kept : builder.Convert(copy.getParameter(), ElementTypeOf(copy.getType()));
    if (to_keep && loops_) {
      shards = held.kept = gather(shards, *to_keep);
      RunOnce(shards);
    }
    Value whole = gather(shards, copy.getType());
    held.values.clear();
    held.values.map(copy.getResult(), whole);
    if (!to_keep || loops_) return;
    builder.ops().setInsertionPoint(use);
    held.kept = builder.Reshard(whole, *to_keep);
  }

  // The layout between visits, if it is neither the stored one nor the used one.
  std::optional<TensorType> KeptType(WorkingCopyOp copy) const {
    if (!IsReleased(copy) || !zero_.has_keep_sharded_over()) return std::nullopt;
    const Axes axes = GatheredAxes(copy);
    const std::optional<Axes> near =
        InnermostParts(axes, std::gcd(zero_.keep_sharded_over(), GroupSize(axes)));
    if (!near || *near == axes) return std::nullopt;
    return WithSharding(copy.getType(), NestInnermost(ShardingOf(copy), *near));
  }

  void RunOnce(Value value) const {
    Operation* op = RootOf(value).getDefiningOp();
    if (!loops_ || llvm::isa<StateOp>(op)) return;
    op->setDiscardableAttr(kOnceAttr, mlir::UnitAttr::get(op->getContext()));
  }

  static Value Derive(mlir::OpBuilder& ops, Value value, mlir::IRMapping& known) {
    if (!known.contains(value)) {
      Derive(ops, value.getDefiningOp()->getOperand(0), known);
      ops.clone(*value.getDefiningOp(), known);
    }
    return known.lookup(value);
  }

  const proto::Zero& zero_;
  bool loops_;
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
    Gatherer gatherer(settings->zero(), MicrobatchesOf(program) > 1);
    for (const std::vector<Visit>& visits : meshes) gatherer.Serve(visits);
    EraseUnused(body);
  }
};

}  // namespace
}  // namespace apcc
