// The types in which parameters are stored and read.
#ifndef APCC_PASSES_PRECISION_PARAMETERS_H_
#define APCC_PASSES_PRECISION_PARAMETERS_H_

#include "ir/dialect/ops.h"

namespace apcc {

inline bool IsHalf(ElementType type) { return type == proto::F16 || type == proto::BF16; }

// A parameter that only the optimizer may change.
bool IsWeight(Operation* op);

// Has all the parameter's readers see it in the type `half`, and returns the value that they read.
// A trained one is stored in f32, and converted once, behind its constraints. Any other is stored
// in `half`.
Value ReadInHalf(StateOp parameter, ElementType half);

// Gives each trained 16-bit parameter an f32 master.
void AddMasters(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_PRECISION_PARAMETERS_H_
