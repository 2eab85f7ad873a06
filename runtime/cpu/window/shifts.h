// Where windows are as many as elements and one apart, a tap reads the whole plane, shifted. One
// masked loop then does what Taps does line by line, which is slow for short lines.
#ifndef APCC_RUNTIME_CPU_WINDOW_SHIFTS_H_
#define APCC_RUNTIME_CPU_WINDOW_SHIFTS_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/window/taps.h"

namespace apcc::cpu {

template <typename T>
class Shifts {
 public:
  // None unless every tap is a shift, and the masks are small enough for the cache.
  static std::optional<Shifts> Of(const Taps& taps) {
    if (taps.count() * taps.windows() > kMostMasks) return std::nullopt;
    Shifts shifts;
    for (int64_t tap = 0; tap < taps.count(); ++tap) {
      Tap& own = shifts.taps_.emplace_back();
      own.masks.resize(taps.windows());
      bool is_shift = true;
      taps.ForEach(tap, [&](int64_t window, int64_t element) {
        if (own.inside.size() == 0) {
          own.inside.begin = window;
          own.shift = element - window;
        }
        own.inside.end = window + 1;
        own.masks[window] = ~Mask{0};
        is_shift = is_shift && element - window == own.shift;
      });
      if (!is_shift) return std::nullopt;
    }
    return shifts;
  }

  // Writes what `tap` reads in `some` windows to `line`, with zeros for padding.
  void Unfold(int64_t tap, Share some, const T* plane, T* line) const {
    const Tap& own = taps_[tap];
    const Share inside = own.Within(some);
    const int64_t shift = own.shift;
    const Mask* masks = own.masks.data();
    std::fill_n(line, inside.begin - some.begin, 0);
    for (int64_t w = inside.begin; w < inside.end; ++w) {
      line[w - some.begin] = Masked(plane[w + shift], masks[w]);
    }
    std::fill_n(line + (inside.end - some.begin), some.end - inside.end, 0);
  }

  // Adds `line` to the elements that it would be unfolded from.
  void Fold(int64_t tap, Share some, const T* line, T* plane) const {
    const Tap& own = taps_[tap];
    const Share inside = own.Within(some);
    const int64_t shift = own.shift;
    const Mask* masks = own.masks.data();
    for (int64_t w = inside.begin; w < inside.end; ++w) {
      plane[w + shift] += Masked(line[w - some.begin], masks[w]);
    }
  }

 private:
  static constexpr int64_t kMostMasks = 1 << 15;
  using Mask = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  struct Tap {
    // From the first window in which it is not padding to the last.
    Share inside;
    int64_t shift = 0;
    std::vector<Mask> masks;

    Share Within(Share some) const {
      return {std::clamp(inside.begin, some.begin, some.end),
              std::clamp(inside.end, some.begin, some.end)};
    }
  };

  // A product with 0 would let a NaN through.
  static T Masked(T value, Mask mask) {
    return std::bit_cast<T>(std::bit_cast<Mask>(value) & mask);
  }

  std::vector<Tap> taps_;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_WINDOW_SHIFTS_H_
