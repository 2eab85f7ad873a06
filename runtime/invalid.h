// The status of a file, or a setting, that makes no sense.
#ifndef APCC_RUNTIME_INVALID_H_
#define APCC_RUNTIME_INVALID_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace apcc::runtime {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_INVALID_H_
