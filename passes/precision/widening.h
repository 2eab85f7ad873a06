// Keeps f32 copies of 16-bit tensors out of memory.
#ifndef APCC_PASSES_PRECISION_WIDENING_H_
#define APCC_PASSES_PRECISION_WIDENING_H_

#include "ir/dialect/ops.h"

namespace apcc {

// A convert from a 16-bit float to f32, or back.
bool IsWidening(Operation* op);
bool IsNarrowing(Operation* op);

// Repeats a widening convert, and the few maps that follow it, in each kernel of the section that
// reads their result, so that it reads the 16 bits instead. Leaves unused ops.
void SinkWidenings(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_PRECISION_WIDENING_H_
