// The part of ValidateJob that checks sizes in bytes and the bandwidth.
#ifndef APCC_COMPILER_JOB_VALIDATE_LIMITS_H_
#define APCC_COMPILER_JOB_VALIDATE_LIMITS_H_

#include "absl/status/status.h"
#include "proto/job.pb.h"

namespace apcc {

inline constexpr double kBytesPerGigabit = 1e9 / 8;

absl::Status ValidateLimits(const proto::Job& job);

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_VALIDATE_LIMITS_H_
