// Builds statuses from the parts of their messages, as absl::StrCat takes them.
//
//   if (size < 1) return Invalid("the size is ", size, "; it must be positive");
//   ABSL_RETURN_IF_ERROR(Within(AddInput(input), "input ", Quoted(name)));
#ifndef APCC_SUPPORT_ERRORS_H_
#define APCC_SUPPORT_ERRORS_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace apcc {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// An error keeps its code, and its message becomes "PLACE: MESSAGE". OK stays OK.
template <typename... Parts>
absl::Status Within(const absl::Status& status, const Parts&... place) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place..., ": ", status.message())};
}

// An error keeps its code, and its message goes on with `parts`. OK stays OK.
template <typename... Parts>
absl::Status Appended(const absl::Status& status, const Parts&... parts) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(status.message(), parts...)};
}

}  // namespace apcc

#endif  // APCC_SUPPORT_ERRORS_H_
