// The Fingerprint of a part of a file, for which only a few pages come from the disk.
#ifndef APCC_SUPPORT_RANGE_FINGERPRINT_H_
#define APCC_SUPPORT_RANGE_FINGERPRINT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace apcc {

// The range must lie within the file.
absl::StatusOr<uint64_t> RangeFingerprint(const std::string& path, int64_t offset, int64_t bytes);

}  // namespace apcc

#endif  // APCC_SUPPORT_RANGE_FINGERPRINT_H_
