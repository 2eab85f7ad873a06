// Small computations that several operators are lowered to.
#ifndef APCC_COMPILER_IMPORT_BUILDING_BLOCKS_H_
#define APCC_COMPILER_IMPORT_BUILDING_BLOCKS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/dialect/builder.h"
#include "proto/tensor.pb.h"

namespace apcc {

using Lowered = absl::StatusOr<Value>;

// Removes an axis of size 1.
Value DropAxis(Builder& b, Value x, int64_t axis);
// Gives a tensor that was reduced from `shape` its `dims` back, with size 1.
Value KeepDims(Builder& b, Value reduced, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims);
// Fails unless the parts have one element type, and one shape apart from `axis`.
Lowered CheckedConcat(Builder& b, ArrayRef<Value> parts, int64_t axis);

// Fails unless `value` broadcasts to exactly `shape`.
Lowered BroadcastOnto(Builder& b, Value value, ArrayRef<int64_t> shape, std::string_view what);

Lowered LiteralConstant(Builder& b, const proto::Literal& literal);
// Exact, unlike a splat of a double.
Value IntSplatLike(Builder& b, Value like, int64_t value);
// Each element's index along `dim`, as i64.
Value IndexAlong(Builder& b, ArrayRef<int64_t> shape, int64_t dim);
// Reverses the order of values, so that a maximum finds the minimum. It is its own inverse.
Value Mirrored(Builder& b, Value x);
// Each element's column minus its row, for a matrix of the last two sizes of `shape`.
Value DiagonalIndex(Builder& b, ArrayRef<int64_t> shape);
// Converts 16-bit floats to f32, in which PyTorch too does their longer computations.
Value Widened(Builder& b, Value value);

// Whether `value` is `number` throughout. Nothing is folded yet, so it may be cast and broadcast.
bool IsSpreadSplatOf(Value value, double number);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_BUILDING_BLOCKS_H_
