// What fusion and autodiff will do with an op of the forward pass.
#ifndef APCC_PASSES_STAGES_OP_HABITS_H_
#define APCC_PASSES_STAGES_OP_HABITS_H_

#include "ir/dialect/ops.h"
#include "passes/blocks/forward_pass.h"
#include "passes/support/block_order.h"

namespace apcc::stages {

inline bool IsFusible(Operation* op) {
  return llvm::isa<MapOp, ReduceOp, Composite, TotalOp>(op) && !IsProduct(op);
}

// Whether fusion keeps the result out of memory.
inline bool IsFusedAway(Operation* op) {
  return IsFusible(op) &&
         !AnyReader(op->getResult(0), [](Operation* reader) { return !IsFusible(reader); });
}

inline bool GradientReadsOperands(Operation* op, bool all_operands_have_gradients) {
  if (auto reduce = llvm::dyn_cast<ReduceOp>(op)) return reduce.getKind() != proto::SUM;
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map) return IsProduct(op) || llvm::isa<SoftmaxOp, LogSumExpOp, NormalizeOp, WindowOp>(op);
  if (map.getFunction() == proto::MUL) return all_operands_have_gradients;
  return !llvm::is_contained({proto::ADD, proto::SUB, proto::NEG, proto::CONVERT, proto::SELECT},
                             map.getFunction());
}

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_OP_HABITS_H_
