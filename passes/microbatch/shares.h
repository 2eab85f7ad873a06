// A share is one micro-batch's term of a sum over the batch. The gradient of a loss that is a sum
// of shares is the sum of theirs, so each micro-batch's backward pass can run by itself.
#ifndef APCC_PASSES_MICROBATCH_SHARES_H_
#define APCC_PASSES_MICROBATCH_SHARES_H_

#include <cstdint>

#include "ir/dialect/builder.h"

namespace apcc::microbatch {

// The share of a float that is the same in all `count` micro-batches.
Value EqualShare(Builder& b, Value value, int64_t count);

// The share of the op's result, from those of its operands. `shares` is null for the operands that
// are the same in all micro-batches. Returns null if the op is not linear in the others.
Value ShareOfResult(Operation* op, ArrayRef<Value> shares, int64_t count);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_SHARES_H_
