// Applies a job's `freeze` and `train_only`.
#ifndef APCC_COMPILER_FREEZE_H_
#define APCC_COMPILER_FREEZE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ir/dialect/ops.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Leaves kTrainedAttr on exactly the parameters that reach the loss and that the job does not
// freeze. `step` is the lowered `program`. Fails if the job's patterns leave nothing to train.
absl::Status SelectTrained(const proto::Program& program, const proto::Job& job, ProgramOp step,
                           std::vector<std::string>& notes);

}  // namespace apcc

#endif  // APCC_COMPILER_FREEZE_H_
