// The factor on every learning rate, computed from a count of the steps, so that one program serves
// them all.
#ifndef APCC_PASSES_OPTIMIZER_SCHEDULE_H_
#define APCC_PASSES_OPTIMIZER_SCHEDULE_H_

#include "passes/optimizer/trained_mesh.h"
#include "proto/job.pb.h"

namespace apcc {

// A scalar of `mesh`. The schedule's numbers are hyperparameters, which a run can replace.
Value BuildScheduleFactor(Builder& b, const proto::LrSchedule& schedule, const TrainedMesh& mesh);

}  // namespace apcc

#endif  // APCC_PASSES_OPTIMIZER_SCHEDULE_H_
