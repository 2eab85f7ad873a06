// Dropout that a model spells out, as stochastic depth (drop-path) does.
#ifndef APCC_PASSES_EVALUATION_RANDOM_MASKS_H_
#define APCC_PASSES_EVALUATION_RANDOM_MASKS_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Finds masks that compare or round down uniform random numbers, and so keep an element with a
// known chance. Where one multiplies or selects a value that is also divided by that chance, the
// mask and the divisor become 1. Without the division, what evaluation should do is not known.
void KeepAllThatMasksDrop(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_EVALUATION_RANDOM_MASKS_H_
