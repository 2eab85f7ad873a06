// A collective moves contiguous blocks. These add the copies where those are not a shard's own
// order.
#ifndef APCC_PASSES_RESHARD_WIRE_ORDER_H_
#define APCC_PASSES_RESHARD_WIRE_ORDER_H_

#include "ir/dialect/builder.h"
#include "ir/layout/transfer.h"

namespace apcc {

inline Value Reblock(Builder& b, llvm::StringRef kind, Value input, const Sharding& other,
                     TensorType result) {
  return b.Create<ReblockOp>(result, kind, input, ShardingAttr::get(input.getContext(), other));
}

inline CollectiveOp StartCollective(Builder& b, proto::CollectiveKind kind, Value input,
                                    TensorType result) {
  const Sharding& to = *FindSharding(result);
  if (!BlocksAreInOrder(ShardingOf(input), to)) {
    input = Reblock(b, "split", input, to, TypeOf(input));
  }
  return b.Create<CollectiveOp>(mlir::TypeRange(result), kind, mlir::ValueRange(input));
}

// The collective's result, in the order of its shard.
inline Value FinishCollective(Builder& b, CollectiveOp op) {
  Value result = op.getResult(0);
  if (BlocksAreInOrder(op.getTo(0), op.getFrom(0))) return result;
  return Reblock(b, "concat", result, op.getFrom(0), TypeOf(result));
}

}  // namespace apcc

#endif  // APCC_PASSES_RESHARD_WIRE_ORDER_H_
