// Small tools for passes that move, merge or remove the ops of a program.
#ifndef APCC_PASSES_SUPPORT_BLOCK_ORDER_H_
#define APCC_PASSES_SUPPORT_BLOCK_ORDER_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Ops that only change how memory is read.
inline bool IsView(Operation* op) {
  return llvm::isa<BroadcastOp, ReshapeOp, TransposeOp, SliceOp>(op);
}

// Ops that take long enough to hide a collective.
inline bool IsMatmul(Operation* op) {
  auto computation = llvm::dyn_cast<Computation>(op);
  return computation ? computation.getMatmulFlops() > 0 : llvm::isa<AttentionBackwardOp>(op);
}

// The op that defines `value`, unless the user annotated it.
template <typename Op>
Op Producer(Value value) {
  auto op = value.getDefiningOp<Op>();
  return op && !op->hasAttr(kAnnotationAttr) ? op : nullptr;
}

// The value whose memory `value` shows.
inline Value RootOf(Value value) {
  while (IsView(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

inline Value BehindReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>()) value = reshape.getInput();
  return value;
}

// Whether `test` holds for some op that reads `value`, directly or through views.
inline bool AnyReader(Value value, llvm::function_ref<bool(Operation*)> test) {
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    return IsView(user) ? AnyReader(user->getResult(0), test) : test(user);
  });
}

// The marker that begins a section, or null.
inline SectionOp FindSection(ProgramOp program, llvm::StringRef kind) {
  for (SectionOp section : program.getOps<SectionOp>()) {
    if (section.getKind() == kind) return section;
  }
  return nullptr;
}

inline void EraseUnused(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.use_empty() && mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

// Puts every view of `value` directly after its definition. Views cost nothing, so they can follow
// an op that moved, and are then never in the way of another.
inline void GatherViews(Value value) {
  for (Operation* user : value.getUsers()) {
    if (!IsView(user)) continue;
    user->moveAfter(value.getDefiningOp());
    GatherViews(user->getResult(0));
  }
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_BLOCK_ORDER_H_
