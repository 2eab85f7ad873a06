// Finds the all-gathers that a matmul waits for, and the reduce-scatters that wait for one, with no
// other matmul to hide behind.
#ifndef APCC_PASSES_SCHEDULE_EXPOSED_COLLECTIVES_H_
#define APCC_PASSES_SCHEDULE_EXPOSED_COLLECTIVES_H_

#include <optional>

#include "ir/dialect/ops.h"

namespace apcc {

struct ExposedCollective {
  CollectiveOp collective;
  EinsumOp product;
  // The einsum's term that travels: an operand that is gathered, or kResult.
  int term = 0;
  // What a gather reads or a reduce-scatter gives, and its type in the shape of that term.
  Value shard;
  TensorType shard_type;
  // What a gather gives, in its own order.
  Value gathered;

  static constexpr int kResult = 2;
};

std::optional<ExposedCollective> FindExposed(CollectiveOp op);

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_EXPOSED_COLLECTIVES_H_
