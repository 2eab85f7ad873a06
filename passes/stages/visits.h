// Makes a pipeline of a job's own meshes.
#ifndef APCC_PASSES_STAGES_VISITS_H_
#define APCC_PASSES_STAGES_VISITS_H_

#include "ir/dialect/ops.h"

namespace apcc::stages {

// Lists the meshes so that what depends on the micro-batch flows only from earlier to later ones.
// Where the model comes back to a mesh `A`, that visit gets a mesh `A.2` on the same ranks.
void SeparateVisits(ProgramOp program);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_VISITS_H_
