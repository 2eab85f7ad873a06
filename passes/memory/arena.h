// Packs buffers whose lifetimes are known into one arena.
#ifndef APCC_PASSES_MEMORY_ARENA_H_
#define APCC_PASSES_MEMORY_ARENA_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace apcc {

// What cuBLASLt's heuristics assume, and a multiple of every CPU's cache line.
inline constexpr int64_t kArenaAlignment = 256;

// In use from `first` to `last`, both included.
struct Lifetime {
  int first = 0;
  int last = 0;
  int64_t bytes = 0;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// The smallest of a few best-fit packings and, if those leave gaps, that of skyline.h. The buffers
// that are in use throughout lie at the bottom, in their order.
ArenaLayout PackArena(absl::Span<const Lifetime> buffers);

}  // namespace apcc

#endif  // APCC_PASSES_MEMORY_ARENA_H_
