// Makes a matmul of an einsum whose operands do not lie as one needs them.
#ifndef APCC_PASSES_FUSION_CANONICAL_EINSUM_H_
#define APCC_PASSES_FUSION_CANONICAL_EINSUM_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Replaces `op` by a product of dense operands in the order [batch, m, k] and [batch, k, n], which
// always suit, and a transpose of its result.
void CanonicalizeEinsum(EinsumOp op);

}  // namespace apcc

#endif  // APCC_PASSES_FUSION_CANONICAL_EINSUM_H_
