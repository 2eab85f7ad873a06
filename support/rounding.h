// Integer division that rounds up.
#ifndef APCC_SUPPORT_ROUNDING_H_
#define APCC_SUPPORT_ROUNDING_H_

#include <cstdint>

namespace apcc {

// For n >= 0 and k > 0. Cannot overflow.
constexpr int64_t DivideUp(int64_t n, int64_t k) { return n / k + (n % k != 0 ? 1 : 0); }

// The first multiple of `unit` from `n` on.
constexpr int64_t RoundUp(int64_t n, int64_t unit) { return DivideUp(n, unit) * unit; }

}  // namespace apcc

#endif  // APCC_SUPPORT_ROUNDING_H_
