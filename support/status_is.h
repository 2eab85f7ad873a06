// A matcher for an absl::Status or StatusOr. The prebuilt Abseil has the header of its own StatusIs
// but not the library. The other matchers of that header, included here, work without it.
//
//   EXPECT_THAT(ReadFile("none"), StatusIs(absl::StatusCode::kNotFound, HasSubstr("none")));
#ifndef APCC_SUPPORT_STATUS_IS_H_
#define APCC_SUPPORT_STATUS_IS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"  // IWYU pragma: export
#include "gmock/gmock.h"

namespace apcc {

MATCHER_P2(StatusIs, code, message,
           std::string(negation ? "is not " : "is ") + absl::StatusCodeToString(code) +
               " with a message that " + testing::DescribeMatcher<std::string>(message)) {
  absl::Status status;
  if constexpr (requires { arg.status(); }) {
    status = arg.status();
  } else {
    status = arg;
  }
  return status.code() == code && testing::Value(std::string(status.message()), message);
}

inline auto StatusIs(absl::StatusCode code) { return StatusIs(code, testing::_); }

}  // namespace apcc

#endif  // APCC_SUPPORT_STATUS_IS_H_
