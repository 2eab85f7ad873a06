// The unit in which CPU kernels lay out their scratch, so that threads write no common line.
#ifndef APCC_RUNTIME_CPU_CACHE_LINE_H_
#define APCC_RUNTIME_CPU_CACHE_LINE_H_

#include <cstdint>

#include "support/rounding.h"

namespace apcc::cpu {

inline constexpr int64_t kCacheLine = 64;

inline int64_t RoundUpToCacheLine(int64_t bytes) { return RoundUp(bytes, kCacheLine); }

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_CACHE_LINE_H_
