// Compiling makes millions of small objects, and mimalloc serves those much faster than glibc does.
// Only the program chooses so: a library leaves that to whoever links it. The forms for arrays and
// for std::nothrow call these.
#include <mimalloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kUsualAlignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

// Larger blocks stay with glibc, which returns them to the system as soon as they are freed.
constexpr size_t kLargestSmallBytes = 4096;

constexpr int kReservedKib = 64 << 10;

constexpr size_t kHugePageBytes = size_t{2} << 20;

bool SetUp() {
  // First, or turning huge pages off below would deny them to the whole process.
  mi_process_init();
  // By default it reserves a gigabyte of addresses at once, which `ulimit -v` counts.
  mi_option_set(mi_option_arena_reserve, kReservedKib);
  // What one pass frees, the next one takes again.
  mi_option_set(mi_option_purge_delay, -1);
  // Huge pages add megabytes to a small heap and speed up a large one, so only the first
  // reservation goes without.
  mi_option_set(mi_option_allow_thp, 0);
  mi_free(mi_malloc(1));
  mi_option_set(mi_option_allow_thp, 1);
  return true;
}

// Such a block is mostly a hash table, whose lookups would each miss the TLB.
void* AllocateHuge(size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, kHugePageBytes, bytes) != 0) return nullptr;
  // Only advice.
  madvise(block, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return block;
}

void* Allocate(size_t bytes, size_t alignment) {
  [[maybe_unused]] static const bool kIsSetUp = SetUp();
  void* block = nullptr;
  if (bytes <= kLargestSmallBytes) {
    block = alignment <= kUsualAlignment ? mi_malloc(bytes) : mi_malloc_aligned(bytes, alignment);
  } else if (bytes >= 2 * kHugePageBytes) {
    block = AllocateHuge(bytes);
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
