#include "passes/schedule/deferral.h"

#include "passes/precision/widening.h"
#include "passes/support/block_order.h"
#include "passes/support/traffic.h"

namespace apcc {

void DeferGradientReaders(ProgramOp program) {
  SectionOp update = FindSection(program, "update");
  if (!update) return;
  llvm::DenseSet<Operation*> follows;
  SmallVector<Operation*> readers;
  // What the loop over micro-batches accumulates stays there.
  SectionOp reduction = FindSection(program, "reduction");
  const auto first = reduction ? reduction->getIterator() : program.getBody()->begin();
  for (Operation& op : llvm::make_range(first, update->getIterator())) {
    if (op.hasAttr(kGradientAttr)) {
      follows.insert(&op);
    } else if (llvm::any_of(op.getOperands(),
                            [&](Value v) { return follows.contains(v.getDefiningOp()); })) {
      follows.insert(&op);
      readers.push_back(&op);
    } else if (IsWidening(&op)) {
      // Of a gradient that needs no reduction.
      readers.push_back(&op);
    }
  }
  llvm::DenseSet<Operation*> late;
  for (Operation* op = update; op != nullptr; op = op->getNextNode()) late.insert(op);
  for (Operation* op : llvm::reverse(readers)) {
    if (!llvm::all_of(op->getUsers(), [&](Operation* user) { return late.contains(user); }))
      continue;
    op->moveAfter(update);
    late.insert(op);
  }
}

void DeferReblocks(ProgramOp program) {
  // Such copies, and their views, that nothing has read yet.
  llvm::DenseSet<Operation*> pending;
  auto bring_operands = [&](auto& self, Operation* reader, Operation* place) -> void {
    for (Value operand : reader->getOperands()) {
      Operation* source = operand.getDefiningOp();
      if (!pending.erase(source)) continue;
      self(self, source, place);
      source->moveBefore(place);
    }
  };
  const SectionOp prologue = FindSection(program, "prologue");
  bool in_prologue = false;
  for (Operation& op : *program.getBody()) {
    if (auto next = llvm::dyn_cast<SectionOp>(op)) {
      // In the loop, a copy would be made and kept for each micro-batch.
      if (in_prologue) pending.clear();
      in_prologue = next == prologue;
    }
    Operation* source = op.getNumOperands() == 1 ? op.getOperand(0).getDefiningOp() : nullptr;
    auto reblock = llvm::dyn_cast<ReblockOp>(op);
    // A slice is what outlasts a gathered tensor, so it stays.
    const bool is_copy = reblock && reblock.getKind() != "slice";
    if ((is_copy && source->hasAttr(kBucketAttr)) ||
        ((is_copy || IsView(&op)) && pending.contains(source))) {
      pending.insert(&op);
    } else {
      bring_operands(bring_operands, &op, &op);
    }
  }
}

}  // namespace apcc
