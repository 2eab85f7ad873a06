#include "support/fingerprint.h"

#include "absl/crc/crc32c.h"

namespace apcc {
namespace {

constexpr size_t kSamples = 8;
constexpr size_t kSampleBytes = 512;

}  // namespace

uint64_t Fingerprint(std::string_view contents) {
  absl::crc32c_t crc{0};
  if (contents.size() <= kSamples * kSampleBytes) {
    crc = absl::ComputeCrc32c(contents);
  } else {
    const size_t stride = (contents.size() - kSampleBytes) / (kSamples - 1);
    for (size_t i = 0; i < kSamples; ++i) {
      crc = absl::ExtendCrc32c(crc, contents.substr(i * stride, kSampleBytes));
    }
  }
  return uint64_t{1} << 32 | static_cast<uint32_t>(crc);
}

}  // namespace apcc
