// Memory straight from the operating system.
#ifndef APCC_TESTS_CUDA_DOUBLES_KERNELS_PAGES_H_
#define APCC_TESTS_CUDA_DOUBLES_KERNELS_PAGES_H_

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <string>

#include "tests/cuda/doubles/gpu.h"

namespace apcc::doubles {

inline constexpr size_t kPageBytes = 4096;
// NaN in every float type.
inline constexpr char kPoison = '\xff';

// Anywhere, or in place of the pages `at` an address. They are a private copy of `file`, or zero.
inline char* MapPages(char* at, size_t bytes, int protection, int file = -1) {
  const int flags = MAP_PRIVATE | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0) |
                    (file < 0 ? MAP_ANONYMOUS : 0);
  void* pages = mmap(at, bytes, protection, flags, file, 0);
  if (pages == MAP_FAILED) {
    Violation(std::string("the double cannot map memory: ") + std::strerror(errno));
  }
  return static_cast<char*>(pages);
}

// Between two pages that trap. Never freed.
inline char* MapGuarded(size_t bytes) {
  return MapPages(MapPages(nullptr, bytes + 2 * kPageBytes, PROT_NONE) + kPageBytes, bytes,
                  PROT_READ | PROT_WRITE);
}

}  // namespace apcc::doubles

#endif  // APCC_TESTS_CUDA_DOUBLES_KERNELS_PAGES_H_
