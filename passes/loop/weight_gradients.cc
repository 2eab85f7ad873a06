#include "passes/loop/weight_gradients.h"

#include "absl/container/flat_hash_set.h"
#include "ir/dialect/builder.h"
#include "passes/blocks/forward_pass.h"
#include "passes/support/op_kinds.h"

namespace apcc::loop {

void SeparateWeightGradients(SectionOp backward, Operation* end) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(std::next(backward->getIterator()), end->getIterator())));
  auto is_heavy = [](Operation* op) { return IsProduct(op) || llvm::isa<ScatterAddOp>(op); };
  llvm::DenseSet<Operation*> awaited;
  absl::flat_hash_set<Mesh> senders;
  for (Operation* op : llvm::reverse(ops)) {
    if (IsCrossing(op)) senders.insert(ShardingOf(op->getOperand(0)).mesh);
    if (!is_heavy(op) && !IsCrossing(op) && !awaited.contains(op)) continue;
    for (Value operand : op->getOperands()) awaited.insert(operand.getDefiningOp());
  }

  Builder(end).Create<SectionOp>("weight_gradient");
  llvm::DenseSet<Operation*> moved;
  for (Operation* op : ops) {
    auto is_moved = [&](Value operand) { return moved.contains(operand.getDefiningOp()); };
    const bool is_last_product = is_heavy(op) && !awaited.contains(op) &&
                                 !llvm::isa<AttentionGradientOp>(op) &&
                                 senders.contains(ShardingOf(op->getResult(0)).mesh);
    if (!is_last_product && llvm::none_of(op->getOperands(), is_moved)) continue;
    op->moveBefore(end);
    moved.insert(op);
  }
}

}  // namespace apcc::loop
