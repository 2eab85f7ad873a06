// Where the batch lies in a value, and how it passes through an op.
#ifndef APCC_PASSES_MICROBATCH_PLACE_H_
#define APCC_PASSES_MICROBATCH_PLACE_H_

#include <cstdint>
#include <optional>

#include "ir/dialect/ops.h"
#include "support/rounding.h"

namespace apcc::microbatch {

// The dimension `dim` is the row-major product of `outer`, the batch's `size` examples and `inner`.
// In [S*B, H] the batch is at {0, S, B, 1}.
struct Place {
  int64_t dim = 0;
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;

  int64_t length() const { return outer * size * inner; }
  // The examples in one of `count` micro-batches, with the one that a short micro-batch repeats.
  int64_t rows(int64_t count) const { return DivideUp(size, count); }
  int64_t narrow_length(int64_t count) const { return outer * rows(count) * inner; }
  bool operator==(const Place&) const = default;
};

// The type that one of `count` micro-batches has of a value.
TensorType NarrowType(Value value, const Place& place, int64_t count);

// The batch's place in each of an op's tensors that has it.
struct Passage {
  // kParallel: the op treats each example by itself. kSum and kMax: it reduces the batch, so that
  // micro-batches give terms of its result. kWhole: it couples examples.
  FactorKind kind = FactorKind::kWhole;
  SmallVector<std::optional<Place>, 3> operands;
  std::optional<Place> result;
};

Passage FollowOperand(mlir::OpOperand& operand, const Place& place);
// `op` has one result.
Passage FollowResult(Operation* op, const Place& place);

// Where a view cuts across the batch, as one that pairs its two halves does: the largest factor of
// the batch that passes in one piece, if any does.
std::optional<Place> PartThatPasses(mlir::OpOperand& operand, const Place& place);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_PLACE_H_
