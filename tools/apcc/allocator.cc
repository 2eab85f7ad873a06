// Compiling makes millions of small objects, and mimalloc serves those much faster than glibc does.
// Only the program chooses so: a library leaves that to whoever links it. The forms for arrays and
// for std::nothrow call these.
#include <mimalloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kUsualAlignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

// Larger blocks stay with glibc, which returns them to the system as soon as they are freed.
constexpr size_t kLargestSmallBytes = 4096;

constexpr int kReservedKib = 64 << 10;

bool SetUp() {
  // First, or the option below would deny huge pages to the whole process.
  mi_process_init();
  // They would add megabytes of resident memory for each thread.
  mi_option_set(mi_option_allow_thp, 0);
  // By default it reserves a gigabyte of addresses at once, which `ulimit -v` counts.
  mi_option_set(mi_option_arena_reserve, kReservedKib);
  return true;
}

void* Allocate(size_t bytes, size_t alignment) {
  [[maybe_unused]] static const bool kIsSetUp = SetUp();
  void* block = nullptr;
  if (bytes <= kLargestSmallBytes) {
    block = alignment <= kUsualAlignment ? mi_malloc(bytes) : mi_malloc_aligned(bytes, alignment);
  } else if (posix_memalign(&block, std::max(alignment, kUsualAlignment), bytes) != 0) {
    block = nullptr;
  }
  // mimalloc's own operators would abort.
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Free(void* block) {
  if (mi_is_in_heap_region(block)) {
    mi_free(block);
  } else {
    std::free(block);
  }
}

}  // namespace

void* operator new(size_t bytes) { return Allocate(bytes, kUsualAlignment); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return Allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* block) noexcept { Free(block); }
void operator delete(void* block, size_t) noexcept { Free(block); }
void operator delete(void* block, std::align_val_t) noexcept { Free(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { Free(block); }
