// Moves ops later, so that compute does not wait for a collective before it has to.
#ifndef APCC_PASSES_SCHEDULE_DEFERRAL_H_
#define APCC_PASSES_SCHEDULE_DEFERRAL_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Moves what follows a gradient's reduction, such as its cast to f32, into the update section.
void DeferGradientReaders(ProgramOp program);

// Moves the copies that follow bucketed collectives to their first readers.
void DeferReblocks(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_DEFERRAL_H_
