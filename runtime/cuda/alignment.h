// How addresses in a GPU's memory are aligned.
#ifndef APCC_RUNTIME_CUDA_ALIGNMENT_H_
#define APCC_RUNTIME_CUDA_ALIGNMENT_H_

#include <cstdint>

namespace apcc::cuda {

// In bytes, of all that the driver allocates: the arena, and scratch memory, whose parts keep it.
inline constexpr int kAllocationAlignment = 256;

// The largest power of two that divides `bits`, which is not 0. For `a | b`, it divides both.
constexpr int LowestBit(int64_t bits) { return static_cast<int>(bits & -bits); }

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_ALIGNMENT_H_
