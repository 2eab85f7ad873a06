// CUDA C's keywords, variables, synchronization and atomics, for a kernel that runs on the host.
// Only one thread runs at a time, and only until it waits, so atomics are plain arithmetic.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
// The host's compiler would take it to mean that no other thread writes there.
#define __restrict__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time.
#define __shared__ static

#define threadIdx apcc::doubles::apcc_thread_index
#define blockIdx apcc::doubles::apcc_block_index
#define blockDim apcc::doubles::apcc_block_size
#define gridDim apcc::doubles::apcc_grid_size
inline constexpr int warpSize = apcc::doubles::kLanes;

namespace apcc::doubles {

// As Parameter's.
template <typename T, typename = void>
inline constexpr unsigned kPointeeAlignment = __is_pointer(T);
template <typename T>
inline constexpr unsigned kPointeeAlignment<T*, decltype(void(sizeof(T)))> = alignof(T);

template <typename... A>
struct Signature {
  static constexpr Parameter kParameters[] = {{sizeof(A), kPointeeAlignment<A>}..., {}};

  template <typename, int... kIndex>
  struct Caller {
    __attribute__((no_sanitize("alignment"))) static void Call(void (*kernel)(),
                                                               const void* const* arguments) {
      reinterpret_cast<void (*)(A...)>(kernel)(*static_cast<const A*>(arguments[kIndex])...);
    }
  };
};

template <typename... A>
void Describe(Entry* entry, void (*kernel)(A...), int max_threads, int /*min_blocks*/ = 0) {
  *entry = {reinterpret_cast<void (*)()>(kernel),
            __make_integer_seq<Signature<A...>::template Caller, int, sizeof...(A)>::Call,
            Signature<A...>::kParameters, sizeof...(A), max_threads};
}

template <typename T>
const Meeting* Meet(WarpOperation operation, unsigned mask, const T& value) {
  static_assert(sizeof(T) <= kLaneBytes);
  return apcc_meet(operation, mask, &value, sizeof(T));
}

// What a lane that took no part has brought is undefined, and here it is all ones.
template <typename T>
__attribute__((no_sanitize("alignment", "array-bounds"))) T Shuffle(unsigned mask, T value,
                                                                    int source) {
  const Meeting* meeting = apcc_meet(WarpOperation::kShuffle, mask, &value, sizeof(T));
  if (meeting->present >> source & 1) return *reinterpret_cast<const T*>(meeting->values[source]);
  __builtin_memset(&value, 0xff, sizeof(T));
  return value;
}

// The first lane of this one's group of `width`.
inline int GroupOf(int width) {
  if (width < 1 || width > kLanes || (width & (width - 1)) != 0) {
    apcc_fail("a shuffle's width must be a power of two, up to 32");
  }
  return apcc_lane & -width;
}

// The lanes that have brought `wanted`.
template <typename T>
unsigned LanesWith(const Meeting* meeting, T wanted) {
  unsigned lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((meeting->present >> lane & 1) == 0) continue;
    lanes |= unsigned(*reinterpret_cast<const T*>(meeting->values[lane]) == wanted) << lane;
  }
  return lanes;
}

}  // namespace apcc::doubles

inline void __syncthreads(int line = __builtin_LINE()) { apcc::doubles::apcc_barrier(line, 0); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return apcc::doubles::apcc_barrier(line, vote != 0);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(vote, line) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(!vote, line) == 0;
}
inline void __syncwarp(unsigned mask = ~0U) {
  apcc::doubles::Meet(apcc::doubles::WarpOperation::kSync, mask, 0);
}

// The unary plus promotes small integers as CUDA's overloads do, and refuses structs.
template <typename T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return apcc::doubles::Shuffle(mask, +value, apcc::doubles::GroupOf(width) + (lane & (width - 1)));
}
template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int own = apcc::doubles::apcc_lane, source = own - int(delta % warpSize);
  return apcc::doubles::Shuffle(mask, +value,
                                source < apcc::doubles::GroupOf(width) ? own : source);
}
template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int own = apcc::doubles::apcc_lane, source = own + int(delta % warpSize);
  return apcc::doubles::Shuffle(mask, +value,
                                source >= apcc::doubles::GroupOf(width) + width ? own : source);
}
template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int own = apcc::doubles::apcc_lane, source = own ^ (bits & (warpSize - 1));
  return apcc::doubles::Shuffle(mask, +value,
                                source >= apcc::doubles::GroupOf(width) + width ? own : source);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  using namespace apcc::doubles;
  return LanesWith(Meet(WarpOperation::kVote, mask, vote != 0), true);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return apcc::doubles::LanesWith(
      apcc::doubles::Meet(apcc::doubles::WarpOperation::kMatch, mask, bits), bits);
}

// There are none for floats, whose sums would depend on the order.
inline int atomicCAS(int* at, int expected, int value) {
  const int old = *at;
  if (old == expected) *at = value;
  return old;
}
inline int atomicAdd(int* at, int value) { return atomicCAS(at, *at, *at + value); }
