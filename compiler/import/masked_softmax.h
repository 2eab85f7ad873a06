// Softmax under an additive mask that may hide a whole row, as left padding does.
//
// PyTorch gives such a row zeros. Replacing the NaNs afterwards gives the same values, but NaN
// gradients, so here the softmax of a hidden row is taken without its mask.
#ifndef APCC_COMPILER_IMPORT_MASKED_SOFTMAX_H_
#define APCC_COMPILER_IMPORT_MASKED_SOFTMAX_H_

#include "ir/dialect/builder.h"

namespace apcc {

// softmax(scores + mask) along the last dimension. Both have one type.
Value MaskedSoftmax(Builder& b, Value scores, Value mask);

// PyTorch exports attention as Where(IsNaN(p), 0, p), with p = Softmax(scores + mask). If the
// arguments are those of such a Where, and the mask depends on an input, returns the same values
// with finite gradients. Otherwise returns null.
Value RepairExportedSoftmax(Builder& b, Value condition, Value if_true, Value if_false);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_MASKED_SOFTMAX_H_
