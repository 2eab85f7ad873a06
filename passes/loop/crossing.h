// Recognizes the ops between two stages.
#ifndef APCC_PASSES_LOOP_CROSSING_H_
#define APCC_PASSES_LOOP_CROSSING_H_

#include "ir/dialect/ops.h"

namespace apcc::loop {

inline bool IsCrossing(Operation* op) {
  return llvm::isa<ReshardOp, CollectiveOp>(op) && op->getNumOperands() == 1 &&
         op->getNumResults() == 1 &&
         ShardingOf(op->getOperand(0)).mesh != ShardingOf(op->getResult(0)).mesh;
}

}  // namespace apcc::loop

#endif  // APCC_PASSES_LOOP_CROSSING_H_
