// The errors for a program whose result micro-batches would change. Each names the node at fault.
#ifndef APCC_PASSES_MICROBATCH_REFUSALS_H_
#define APCC_PASSES_MICROBATCH_REFUSALS_H_

#include <cstdint>

#include "ir/dialect/ops.h"

namespace apcc::microbatch {

// An op over the batch.
struct Cause {
  Operation* op = nullptr;
  // Whether own_statistics would let it pass.
  bool takes_statistics = false;
};

// `op` computes each example's result from other examples too.
mlir::LogicalResult RefuseCoupling(Operation* op);
// What `cause` made of the whole batch goes back to the examples or the layers, at `op`.
mlir::LogicalResult RefuseFeedback(Operation* op, Cause cause);
// The loss depends through `op` on what `cause` made of the whole batch, and not as a sum.
mlir::LogicalResult RefuseLoss(Operation* op, Cause cause);
// `op` needs one value of what differs between micro-batches, since `cause` takes their statistics.
mlir::LogicalResult RefuseOwnStatistic(Operation* op, Operation* cause);
// Fails unless `op` can take the statistics of `count` micro-batches of `size` examples in all.
mlir::LogicalResult CheckOwnStatistics(Operation* op, int64_t size, int64_t count);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_REFUSALS_H_
