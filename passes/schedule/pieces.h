// Cuts a sharded tensor into equal pieces, of which every rank holds its part already.
#ifndef APCC_PASSES_SCHEDULE_PIECES_H_
#define APCC_PASSES_SCHEDULE_PIECES_H_

#include <cstdint>

#include "ir/dialect/builder.h"

namespace apcc {

// A dimension as (outer, count, inner). Only `outer` is split between ranks, and piece i is what
// lies at i of `count`.
struct Cut {
  int64_t dim = 0;
  int64_t count = 1;
  int64_t inner = 1;

  // The same cut of another tensor, which has that dimension elsewhere.
  Cut At(size_t other_dim) const { return {static_cast<int64_t>(other_dim), count, inner}; }
};

bool CanCut(TensorType type, const Cut& cut);

// These need CanCut. A piece is a view, and joining copies.
TensorType PieceType(TensorType type, const Cut& cut);
Value Piece(Builder& b, Value value, const Cut& cut, int64_t index);
Value JoinPieces(Builder& b, ArrayRef<Value> pieces, const Cut& cut, TensorType type);

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_PIECES_H_
