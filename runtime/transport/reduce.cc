#include "runtime/transport/reduce.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "hwy/base.h"
#include "runtime/cpu/tile/element.h"

namespace apcc::runtime {
namespace {

// Small enough to stay in the L1 cache, so that each array crosses the memory bus once.
constexpr int64_t kTile = 1024;

struct Arrays {
  absl::Span<const std::byte* const> sources;
  absl::Span<std::byte* const> destinations;
  int64_t count;
};

struct Sum {
  template <typename T>
  static T Combine(T a, T b) {
    return static_cast<T>(static_cast<cpu::Wrapping<T>>(a) + static_cast<cpu::Wrapping<T>>(b));
  }
};

struct Max {
  // Of two zeros, the earlier one's sign stays.
  template <typename T>
  static T Combine(T a, T b) {
    return cpu::Maximum(b, a);
  }
};

// The loops are plain so that the compiler vectorizes them. Memory bounds their speed, so wider
// vectors chosen at run time would gain little.
template <typename Op, typename T, typename Wide>
void ReduceTiles(const Arrays& arrays) {
  std::array<Wide, kTile> total;
  for (int64_t first = 0; first < arrays.count; first += kTile) {
    const int64_t count = std::min(kTile, arrays.count - first);
    const T* in = reinterpret_cast<const T*>(arrays.sources.front()) + first;
    for (int64_t i = 0; i < count; ++i) total[i] = hwy::ConvertScalarTo<Wide>(in[i]);
    for (const std::byte* source : arrays.sources.subspan(1)) {
      in = reinterpret_cast<const T*>(source) + first;
      for (int64_t i = 0; i < count; ++i) {
        total[i] = Op::Combine(total[i], hwy::ConvertScalarTo<Wide>(in[i]));
      }
    }
    for (std::byte* destination : arrays.destinations) {
      T* out = reinterpret_cast<T*>(destination) + first;
      for (int64_t i = 0; i < count; ++i) out[i] = hwy::ConvertScalarTo<T>(total[i]);
    }
  }
}

template <typename T, typename Wide = T>
void Reduce(proto::Reduction reduction, const Arrays& arrays) {
  if (reduction == proto::MAX) return ReduceTiles<Max, T, Wide>(arrays);
  ReduceTiles<Sum, T, Wide>(arrays);
}

}  // namespace

void ReduceArrays(ElementType type, proto::Reduction reduction,
                  absl::Span<const std::byte* const> sources,
                  absl::Span<std::byte* const> destinations, int64_t count) {
  const Arrays arrays{sources, destinations, count};
  cpu::VisitType(type, [&]<typename T>() {
    if constexpr (std::is_same_v<T, bool>) {
      Reduce<uint8_t>(proto::MAX, arrays);  // Both reductions are OR.
    } else if constexpr (cpu::kIsHalf<T>) {
      Reduce<T, float>(reduction, arrays);
    } else {
      Reduce<T>(reduction, arrays);
    }
  });
}

}  // namespace apcc::runtime
