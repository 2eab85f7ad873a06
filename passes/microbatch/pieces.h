// The arithmetic of cutting a batch into `count` micro-batches and joining them again, as
// Tensor.Microbatches in proto/plan.proto defines it. Each function builds ops at the builder's
// place.
#ifndef APCC_PASSES_MICROBATCH_PIECES_H_
#define APCC_PASSES_MICROBATCH_PIECES_H_

#include <cstdint>

#include "ir/dialect/builder.h"
#include "passes/microbatch/place.h"

namespace apcc::microbatch {

// Inserts directly after the value's definition, under its name.
Builder BuilderAfter(Value value);

Value MicrobatchNumber(Builder& b);

// For each index along the micro-batch's dimension, that along the whole batch's. An i64 vector.
Value WholeIndices(Builder& b, const Place& place, int64_t count);

// `rows`, with zeros for the example that a short micro-batch repeats.
Value WithoutRepeat(Builder& b, Value rows, const Place& place, int64_t count);

// The reduction of `term` over all micro-batches. 16-bit floats are added in f32.
Value Total(Builder& b, proto::Reduction kind, Value term, int64_t count);

// Whether Tensor.Microbatches can describe the place: the runtime then cuts or joins the tensor.
bool CanStack(const Place& place, int64_t count);
// Says so on an `input` or an `output`.
void MarkStacked(Operation* op, const Place& place);
// The type of all micro-batches' rows, along a new first dimension.
TensorType StackedType(TensorType rows, int64_t count);
// Such a tensor, which exists after the loop.
Value Stack(Builder& b, Value rows, int64_t count);
// The whole batch's value, from the result of Stack.
Value Join(Builder& b, Value stacked, const Place& place);

}  // namespace apcc::microbatch

#endif  // APCC_PASSES_MICROBATCH_PIECES_H_
