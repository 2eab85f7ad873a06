// A checksum that costs the same for a file of any size.
#ifndef APCC_SUPPORT_FINGERPRINT_H_
#define APCC_SUPPORT_FINGERPRINT_H_

#include <cstdint>
#include <string_view>

namespace apcc {

// Of all of a short `contents`, and else of evenly spread samples, so it notices a replacement but
// may miss a small edit. Never 0. Plans hold these, so the result must never change.
uint64_t Fingerprint(std::string_view contents);

}  // namespace apcc

#endif  // APCC_SUPPORT_FINGERPRINT_H_
