#include <deque>

#include "absl/container/flat_hash_map.h"
#include "ir/dialect/builder.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/execution.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/passes.h.inc"

namespace {

// One matmul is enough to hide behind. Starting sooner would only hold the result's memory longer.
constexpr int kMatmulsToOverlap = 1;

// Moves `op` towards the ops that give its operands. Collectives keep their order.
void Hoist(Operation* op) {
  Operation* first = op;
  int matmuls = 0;
  for (Operation* earlier = op->getPrevNode(); earlier != nullptr;
       earlier = earlier->getPrevNode()) {
    auto defines = [&](Value operand) { return operand.getDefiningOp() == earlier; };
    if (llvm::isa<SectionOp, CollectiveOp>(earlier) || llvm::any_of(op->getOperands(), defines)) {
      break;
    }
    if (IsMatmul(earlier) && ++matmuls > kMatmulsToOverlap) break;
    first = earlier;
  }
  if (first != op) op->moveBefore(first);
}

// The buckets that one mesh has started.
struct Background {
  int gathers = 0;
  int reductions = 0;
  std::deque<CollectiveOp> unawaited;
};

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    if (!overlap) return;
    const auto ops = llvm::to_vector(llvm::make_pointer_range(*getOperation().getBody()));
    for (Operation* op : ops) {
      if (IsView(op)) continue;
      for (Value result : op->getResults()) GatherViews(result);
    }
    absl::flat_hash_map<Mesh, Background> meshes;
    for (Operation* op : ops) {
      if (llvm::isa<SectionOp>(op)) {
        for (auto& [mesh, background] : meshes) background.unawaited.clear();
      }
      auto reblock = llvm::dyn_cast<ReblockOp>(op);
      if (reblock && reblock.getKind() == "split") Hoist(op);
      auto collective = llvm::dyn_cast<CollectiveOp>(op);
      if (!collective || collective.getKind() == proto::BROADCAST) continue;
      if (!op->hasAttr(kPrefetchAttr)) Hoist(op);
      if (op->hasAttr(kBackgroundAttr)) {
        RunInBackground(collective, meshes[collective.getFrom(0).mesh]);
      } else {
        SetStream(op, kTransferStream);
      }
    }
  }

  void RunInBackground(CollectiveOp op, Background& background) const {
    const int count = std::clamp<int>(communicators, 1, kMostBackgroundStreams);
    // Gathers and reductions alternate in the backward pass, so each kind has its own turns.
    int& turn = op->hasAttr(kPrefetchAttr) ? background.gathers : background.reductions;
    SetStream(op, kBackgroundStream + turn++ % count);
    if (!op->hasAttr(kTransientAttr) || op.getKind() != proto::REDUCE_SCATTER) return;
    // Only waiting for a reduction frees the whole gradients that it reads.
    background.unawaited.push_back(op);
    if (std::ssize(background.unawaited) <= count) return;
    Builder builder(op);
    builder.ops().setInsertionPointAfter(op);
    builder.Create<AwaitOp>(background.unawaited.front().getResult(0));
    background.unawaited.pop_front();
  }
};

}  // namespace
}  // namespace apcc
