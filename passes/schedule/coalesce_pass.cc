#include "llvm/ADT/SetVector.h"
#include "passes/passes.h"
#include "passes/schedule/collective_prices.h"
#include "passes/schedule/merging.h"
#include "passes/support/block_order.h"
#include "passes/support/execution.h"
#include "passes/support/job_option.h"

namespace apcc {

#define GEN_PASS_DEF_COALESCEPASS
#include "passes/passes.h.inc"

namespace {

// The merged collective may take this share of the time of both, so neither is held up for long.
constexpr double kMostShareOfTime = 0.75;
// These keep the pass linear.
constexpr int kFarthestOps = 256;
constexpr size_t kMostTensors = 32;

// The nearest earlier collective that `op` could share a call with. A matmul would hide that one
// already, and no reader of a state may move past its assignment.
CollectiveOp FindNeighbour(CollectiveOp op) {
  Operation* earlier = op->getPrevNode();
  for (int i = 0; i < kFarthestOps && earlier != nullptr; ++i, earlier = earlier->getPrevNode()) {
    if (IsMatmul(earlier) || llvm::isa<SectionOp, AssignOp, CarryOp>(earlier)) break;
    auto other = llvm::dyn_cast<CollectiveOp>(earlier);
    if (other && other->getDiscardableAttrDictionary() == op->getDiscardableAttrDictionary() &&
        CanMerge(other, op)) {
      return other;
    }
  }
  return nullptr;
}

bool MergingPays(CollectiveOp first, CollectiveOp second, CollectivePrices& prices) {
  const double apart =
      prices.Seconds(first, BytesOf(first)) + prices.Seconds(second, BytesOf(second));
  return first.getMoveCount() < kMostTensors &&
         prices.Seconds(second, BytesOf(first) + BytesOf(second)) <= kMostShareOfTime * apart;
}

void MergeIfIndependent(CollectiveOp first, CollectiveOp second) {
  llvm::SetVector<Operation*> dependents;
  dependents.insert(first);
  for (Operation* op = first; op != second;) {
    op = op->getNextNode();
    auto depends = [&](Value operand) { return dependents.contains(operand.getDefiningOp()); };
    if (llvm::any_of(op->getOperands(), depends)) dependents.insert(op);
  }
  if (dependents.contains(second)) return;
  for (Operation* op : llvm::reverse(dependents.getArrayRef().drop_front())) op->moveAfter(second);
  MergeCollectives({first, second});
}

struct CoalescePass : impl::CoalescePassBase<CoalescePass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Cluster> machines = ClusterFromOption(cluster.getValue(), getOperation());
    if (!machines) return signalPassFailure();
    CollectivePrices prices(*std::move(machines));
    for (CollectiveOp op : llvm::to_vector(getOperation().getOps<CollectiveOp>())) {
      if (op->hasAttr(kBackgroundAttr)) continue;
      CollectiveOp neighbour = FindNeighbour(op);
      if (neighbour && MergingPays(neighbour, op, prices)) MergeIfIndependent(neighbour, op);
    }
  }
};

}  // namespace
}  // namespace apcc
