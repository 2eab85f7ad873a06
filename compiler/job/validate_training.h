// The part of ValidateJob that checks the optimizer, and what makes no sense without one.
#ifndef APCC_COMPILER_JOB_VALIDATE_TRAINING_H_
#define APCC_COMPILER_JOB_VALIDATE_TRAINING_H_

#include "absl/status/status.h"
#include "proto/job.pb.h"

namespace apcc {

absl::Status ValidateTraining(const proto::Job& job);

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_VALIDATE_TRAINING_H_
