// Mixed precision for a program in f32.
//
// Products and what lies in memory take 16 bits. The chains of maps and reductions between them
// stay in f32, which costs nothing in a fusion, and are rounded once, where they leave it.
#ifndef APCC_PASSES_PRECISION_NARROWING_H_
#define APCC_PASSES_PRECISION_NARROWING_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Inputs, outputs and buffers keep their types. Returns whether anything took the type `half`.
bool Narrow(ProgramOp program, ElementType half);

}  // namespace apcc

#endif  // APCC_PASSES_PRECISION_NARROWING_H_
