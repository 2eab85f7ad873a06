// The status of a job, or a flag, that makes no sense.
#ifndef APCC_COMPILER_JOB_INVALID_H_
#define APCC_COMPILER_JOB_INVALID_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace apcc {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_INVALID_H_
