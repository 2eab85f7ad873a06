// Tells the training passes what follows from the job and the model together.
#ifndef APCC_COMPILER_OPTIMIZER_MARKS_H_
#define APCC_COMPILER_OPTIMIZER_MARKS_H_

#include "absl/status/status.h"
#include "ir/dialect/ops.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Sets the attributes of passes/optimizer/settings.h and passes/weights/zero_settings.h. A group's
// pattern may match any name of a tied parameter, and it is an error if it matches no parameter.
absl::Status MarkOptimizerSettings(const proto::Program& source, const proto::Job& job,
                                   ProgramOp program);

}  // namespace apcc

#endif  // APCC_COMPILER_OPTIMIZER_MARKS_H_
