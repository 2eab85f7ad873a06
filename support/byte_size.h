// Sizes as people write them, in flags and in files.
#ifndef APCC_SUPPORT_BYTE_SIZE_H_
#define APCC_SUPPORT_BYTE_SIZE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace apcc {

// Reads "60GiB", "80 GB", "1.5 MiB" or "1e9", in any case. A bare number is bytes. "80G" is
// refused, since tools disagree on what it means.
absl::StatusOr<int64_t> ByteSizeFromText(std::string_view text);

}  // namespace apcc

#endif  // APCC_SUPPORT_BYTE_SIZE_H_
