// Batch norm on each micro-batch's own statistics. The model has the whole batch's size in its
// constants, so a micro-batch's sum is multiplied by their number, and the means come out right.
#ifndef APCC_PASSES_MICROBATCH_STATISTICS_H_
#define APCC_PASSES_MICROBATCH_STATISTICS_H_

#include <cstdint>

#include "ir/dialect/ops.h"

namespace apcc::microbatch {

// The number of values behind each element of the op's statistic.
int64_t SampleSize(Operation* op);

// Whether an op over the batch is a `normalize`, or the sum in a mean that becomes a running
// statistic or goes back to the examples channel by channel.
bool TakesStatistics(Operation* op);

// If `op` makes a variance of `sample` values unbiased, it now does so for a micro-batch's.
void AdjustUnbiasing(Operation* op, int64_t sample, int64_t count);

// Makes each buffer that counts the model's calls count micro-batches. Returns the values that
// stand for them in the loop.
SmallVector<Value> CountMicrobatches(ProgramOp program, int64_t count);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_STATISTICS_H_
