// The part of ValidateJob that checks what saves memory: ZeRO, precision and recomputation.
#ifndef APCC_COMPILER_JOB_VALIDATE_SAVINGS_H_
#define APCC_COMPILER_JOB_VALIDATE_SAVINGS_H_

#include "absl/status/status.h"
#include "proto/job.pb.h"

namespace apcc {

inline constexpr int kLastZeroStage = 3;
inline constexpr int kMaxCommunicators = 8;

// A setting that has nothing to act on is accepted, so that a script can sweep over them all.
absl::Status ValidateSavings(const proto::Job& job);

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_VALIDATE_SAVINGS_H_
