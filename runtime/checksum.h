// A short text by which to tell whether two copies of some bytes differ.
#ifndef APCC_RUNTIME_CHECKSUM_H_
#define APCC_RUNTIME_CHECKSUM_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"

namespace apcc::runtime {

// Eight hex digits, the same on every machine. It notices accidents, not forgeries. Checkpoints and
// cached kernels hold these, so the result must never change.
inline std::string Checksum(std::string_view bytes) {
  return absl::StrCat(
      absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), absl::kZeroPad8));
}

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CHECKSUM_H_
