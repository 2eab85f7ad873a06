// Decides, op by op, what each rank computes from its shards. This is the pass that makes a plan
// right: it trusts no layout that an earlier pass chose.
#include "absl/container/flat_hash_set.h"
#include "ir/dialect/builder.h"
#include "ir/layout/axis_sets.h"
#include "ir/layout/element_type.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"
#include "passes/partition/owned_rows.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"
#include "passes/support/op_signature.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_PARTITIONPASS
#include "passes/passes.h.inc"

namespace {

bool IsPartialSum(Value value) {
  return IsPartial(value) && ShardingOf(value).reduction == proto::SUM;
}

// The host adds up its terms.
bool IsPartialStatistic(Operation* op) {
  auto output = llvm::dyn_cast<OutputOp>(op);
  return output && output.getStatistic() && IsPartialSum(output.getValue());
}

// Whether the op is linear in a partial sum that is its only one, or in all of its operands.
bool IsLinearMap(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  return map && IsFloat(ElementTypeOf(map.getType())) &&
         llvm::is_contained({proto::ADD, proto::MUL, proto::DIV, proto::NEG}, map.getFunction());
}

// Whether the result only goes on, through ops that may keep it partial, to a sum over
// micro-batches or to a gradient's own reduction. Reducing it any sooner would be done in vain.
bool IsReducedLater(Operation* op) {
  constexpr int kLongestWay = 16;
  for (int i = 0; i < kLongestWay && op->hasOneUse(); ++i) {
    op = *op->user_begin();
    auto computation = llvm::dyn_cast<Computation>(op);
    if (!computation) return op->hasAttr(kGradientAttr);
    if (llvm::isa<TotalOp>(op)) return computation.passesPartialSums();
    if (!computation.passesPartialSums() && !IsLinearMap(op) && !llvm::isa<SumOp>(op)) break;
  }
  return false;
}

// Lets a partial sum through a scaling, such as a pruned weight's mask in that weight's gradient.
void PassScaling(MapOp map) {
  if (map.getFunction() == proto::MUL && !IsPartialSum(map.getOperand(0))) {
    map->setOperands({map.getOperand(1), map.getOperand(0)});
  }
  map->setDiscardableAttr(kReduceLaterAttr, mlir::UnitAttr::get(map.getContext()));
}

class Partitioner {
 public:
  void Partition(Operation* op) {
    auto map = llvm::dyn_cast<MapOp>(op);
    const bool adds = map && map.getFunction() == proto::ADD;
    const bool postpones =
        IsLinearMap(op) && llvm::any_of(op->getOperands(), IsPartialSum) && IsReducedLater(op);
    if (postpones && !adds) PassScaling(map);
    if (llvm::isa<SumOp>(op) ||
        (adds && (postpones || llvm::all_of(op->getOperands(), IsPartialSum)))) {
      PartitionSum(op);
    } else if (auto computation = llvm::dyn_cast<Computation>(op)) {
      if (op->getNumOperands() > 0) PartitionComputation(computation);
    } else if (auto input = llvm::dyn_cast<InputOp>(op)) {
      for (const AxisRef& ref : ShardingOf(input).SplitAxes()) data_axes_.push_back(ref);
    } else if (!llvm::isa<ReshardOp, WorkingCopyOp>(op) && !IsPartialStatistic(op)) {
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        operand.set(Conform(operand.get(), ShardingOf(operand.get()).Reduced(), op));
      }
    }
  }

 private:
  Value Conform(Value value, const Sharding& layout, Operation* user) {
    if (const Sharding* now = FindSharding(TypeOf(value)); now != nullptr && *now == layout) {
      return value;
    }
    const TensorType type = WithSharding(TypeOf(value), layout);
    Value& known = conformed_[{value, type}];
    if (known) return known;
    Builder builder(user);
    builder.set_location(value.getLoc());
    // A reduction starts as soon as it can, to overlap whatever follows.
    if (IsPartial(value)) builder.ops().setInsertionPointAfterValue(value);
    return known = builder.Reshard(value, type);
  }

  // `value` is what was computed for `declared`. A partial value is left to its one user to deal
  // with; for several users it is reduced here, once.
  void Deliver(Value value, Value declared, TensorType declared_type) {
    const bool stays = ShardingOf(value).dims == FindSharding(declared_type)->dims &&
                       (!IsPartial(value) || llvm::all_equal(declared.getUsers()));
    if (stays) {
      if (value != declared) declared.replaceAllUsesWith(value);
      return;
    }
    Builder builder(declared.getDefiningOp());
    builder.ops().setInsertionPointAfterValue(declared);
    auto reshard = builder.Create<ReshardOp>(declared_type, value);
    declared.replaceAllUsesExcept(reshard, reshard);
  }

  bool PassesThrough(Computation op, const Assignment& assignment, const Sharding& produced) {
    Value operand = op->getOperand(0);
    if (!op.passesPartialSums() || !IsPartialSum(operand)) return false;
    const Sharding& given = ShardingOf(operand);
    if (given.Reduced() != assignment.Operand(produced.mesh, 0) || assignment.Uses(given.partial)) {
      return false;
    }
    // Reducing a larger tensor pays only over the axes that split the data, where it is a gradient
    // that joins a bucket, and may first be added to others.
    return produced.LargestShardElements() <= given.LargestShardElements() ||
           AxesNotIn(given.partial, data_axes_).empty();
  }

  void PartitionComputation(Computation op) {
    const OpSignature signature = SignatureOf(op);
    if (right_as_they_are_.contains(signature)) return;
    Value result = op->getResult(0);
    const TensorType declared = TypeOf(result);
    const Mesh& mesh = ShardingOf(result).mesh;
    const FactorRule rule = op.getFactorRule();
    Assignment assignment(rule);
    assignment.Adopt(rule.result, ShardingOf(result).dims);
    for (auto [factors, operand] : llvm::zip(rule.operands, op->getOperands())) {
      const Sharding* given = FindSharding(TypeOf(operand));
      if (given != nullptr && given->mesh == mesh) assignment.Adopt(factors, given->dims);
    }

    Sharding produced = assignment.Result(mesh);
    const bool passes = PassesThrough(op, assignment, produced);
    if (passes) {
      Axes partial = produced.partial;
      llvm::append_range(partial, ShardingOf(op->getOperand(0)).partial);
      produced = produced.WithPartial(std::move(partial), proto::SUM);
    }
    for (mlir::OpOperand& operand : op->getOpOperands().drop_front(passes ? 1 : 0)) {
      const int index = static_cast<int>(operand.getOperandNumber());
      operand.set(Conform(operand.get(), assignment.Operand(mesh, index), op));
    }
    if (produced != ShardingOf(result)) {
      result.setType(WithSharding(declared, produced));
      Deliver(result, result, declared);
    } else if (!passes && SignatureOf(op) == signature) {
      right_as_they_are_.insert(signature);
    }
  }

  using Subtotals = llvm::SmallMapVector<mlir::Type, Value, 2>;

  // A term that every rank has whole, such as a penalty's, joins the partial one in equal shares.
  static void ShareWholeTerm(Builder& b, const Sharding& layout, Subtotals& subtotals) {
    Value whole = subtotals.front().second;
    Value partial = subtotals.back().second;
    if (IsPartial(whole)) std::swap(whole, partial);
    if (IsPartial(whole) || !IsFloat(ElementTypeOf(whole)) ||
        ShardingOf(partial).Reduced() != layout) {
      return;
    }
    const TensorType type = TypeOf(partial);
    Value ranks = b.SplatLike(whole, static_cast<double>(GroupSize(ShardingOf(partial).partial)));
    Value share = b.Create<MapOp>(type, proto::DIV, mlir::ValueRange{whole, ranks});
    subtotals.clear();
    subtotals[type] = b.Add(partial, share);
  }

  // Terms that are partial in the same way are added before they are reduced.
  void PartitionSum(Operation* op) {
    Value result = op->getResult(0);
    const Sharding& layout = ShardingOf(result);
    Builder builder(op);
    Subtotals subtotals;
    for (Value term : op->getOperands()) {
      if (!IsPartialSum(term)) term = Conform(term, layout, op);
      Value& subtotal = subtotals[term.getType()];
      subtotal = subtotal ? builder.Add(subtotal, term) : term;
    }
    if (subtotals.size() == 2 && IsReducedLater(op)) ShareWholeTerm(builder, layout, subtotals);
    Value total;
    for (auto [type, subtotal] : subtotals) {
      const bool alone = subtotals.size() == 1 && ShardingOf(subtotal).mesh == layout.mesh;
      Value term = alone ? subtotal : Conform(subtotal, layout, op);
      total = total ? builder.Add(total, term) : term;
    }
    Deliver(total, result, TypeOf(result));
    op->erase();
  }

  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> conformed_;
  absl::flat_hash_set<OpSignature> right_as_they_are_;
  Axes data_axes_;
};

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  void runOnOperation() override {
    mlir::Block& body = *getOperation().getBody();
    Partitioner partitioner;
    for (Operation& op : llvm::make_early_inc_range(body)) {
      const bool lacks_sharding = op.getNumResults() == 1 && !llvm::isa<ConstantOp>(op) &&
                                  FindSharding(TypeOf(op.getResult(0))) == nullptr;
      if (lacks_sharding || (llvm::isa<Composite>(op) && !llvm::isa<SumOp>(op))) {
        op.emitOpError("must be completed and decomposed before partitioning");
        return signalPassFailure();
      }
      partitioner.Partition(&op);
    }
    EraseUnused(body);
    for (RoutedMatmulOp op : getOperation().getOps<RoutedMatmulOp>()) {
      if (!IsPartial(op)) continue;
      for (Value rows : FindOwnedRows(op).value_or(SmallVector<Value>())) {
        rows.setType(WithSharding(TypeOf(rows), ShardingOf(rows).Reduced()));
      }
    }
  }
};

}  // namespace
}  // namespace apcc
