// x + scatter_add(picks) is a scatter_add onto x, which touches only the picked rows.
#ifndef APCC_PASSES_FUSION_SCATTER_BASES_H_
#define APCC_PASSES_FUSION_SCATTER_BASES_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Gives each scatter_add that only an addition reads the other term as its base.
void AddScatterBases(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_FUSION_SCATTER_BASES_H_
