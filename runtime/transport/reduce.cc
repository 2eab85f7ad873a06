#include "runtime/transport/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "absl/log/absl_log.h"
#include "hwy/base.h"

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
    if constexpr (std::is_integral_v<T>) {
      using Wrapping = std::make_unsigned_t<T>;
      return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    } else {
      return a + b;
    }
  }
};

struct Max {
  template <typename T>
  static T Combine(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return std::max(a, b);
    } else {
      return b > a || std::isnan(b) ? b : a;
    }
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
  switch (type) {
    case proto::F32:
      return Reduce<float>(reduction, arrays);
    case proto::F64:
      return Reduce<double>(reduction, arrays);
    case proto::F16:
      return Reduce<hwy::float16_t, float>(reduction, arrays);
    case proto::BF16:
      return Reduce<hwy::bfloat16_t, float>(reduction, arrays);
    case proto::I8:
      return Reduce<int8_t>(reduction, arrays);
    case proto::I16:
      return Reduce<int16_t>(reduction, arrays);
    case proto::I32:
      return Reduce<int32_t>(reduction, arrays);
    case proto::I64:
      return Reduce<int64_t>(reduction, arrays);
    case proto::U8:
      return Reduce<uint8_t>(reduction, arrays);
    case proto::U16:
      return Reduce<uint16_t>(reduction, arrays);
    case proto::U32:
      return Reduce<uint32_t>(reduction, arrays);
    case proto::U64:
      return Reduce<uint64_t>(reduction, arrays);
    case proto::BOOL:  // Both reductions are OR.
      return Reduce<uint8_t>(proto::MAX, arrays);
    default:
      ABSL_LOG(FATAL) << "no such element type: " << type;
  }
}

}  // namespace apcc::runtime
