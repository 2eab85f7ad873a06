// Lays out the parts of a kernel's scratch.
#ifndef APCC_RUNTIME_CPU_SCRATCH_H_
#define APCC_RUNTIME_CPU_SCRATCH_H_

#include <cstdint>
#include <utility>

#include "runtime/cpu/cache_line.h"

namespace apcc::cpu {

class ScratchLayout {
 public:
  // Returns the new part's offset. Parts share no cache line.
  int64_t Add(int64_t bytes) { return std::exchange(bytes_, bytes_ + RoundUpToCacheLine(bytes)); }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_SCRATCH_H_
