// Packs an arena from the bottom up: the lowest stretch of time gets the longest-lived buffer that
// lies within it. So a short-lived buffer never holds a long-lived one up above a gap.
#ifndef APCC_PASSES_MEMORY_SKYLINE_H_
#define APCC_PASSES_MEMORY_SKYLINE_H_

#include <cstdint>
#include <vector>

#include "passes/memory/arena.h"
#include "support/rounding.h"

namespace apcc {

inline int64_t AlignedBytes(const Lifetime& buffer) {
  return RoundUp(buffer.bytes, kArenaAlignment);
}

// Gives the chosen buffers offsets from `base` on, and returns the end.
int64_t PlaceOnSkyline(absl::Span<const Lifetime> buffers, std::vector<size_t> chosen, int64_t base,
                       std::vector<int64_t>& offsets);

}  // namespace apcc

#endif  // APCC_PASSES_MEMORY_SKYLINE_H_
