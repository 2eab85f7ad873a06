// Sums of bytes are kept as doubles, which cannot overflow.
#ifndef APCC_COMPILER_ESTIMATE_WHOLE_BYTES_H_
#define APCC_COMPILER_ESTIMATE_WHOLE_BYTES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace apcc {

inline int64_t WholeBytes(double bytes) { return std::llround(std::min(bytes, 0x1p62)); }

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_WHOLE_BYTES_H_
