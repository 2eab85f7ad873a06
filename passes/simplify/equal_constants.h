// A plan loads each constant once, however many passes made it.
#ifndef APCC_PASSES_SIMPLIFY_EQUAL_CONSTANTS_H_
#define APCC_PASSES_SIMPLIFY_EQUAL_CONSTANTS_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Points all readers of equal constants at the first of them. The others are left unused.
void MergeConstants(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_SIMPLIFY_EQUAL_CONSTANTS_H_
