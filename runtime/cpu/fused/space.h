// The order in which a fused kernel visits its index space: blocks of rows, and within a block,
// chunks of columns. A block's chunk is a tile, small enough for the L1 cache.
#ifndef APCC_RUNTIME_CPU_FUSED_SPACE_H_
#define APCC_RUNTIME_CPU_FUSED_SPACE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/plan/rank_program.h"

namespace apcc::cpu {

struct Dimension {
  int64_t size = 1;
  // In bytes, one for each view.
  std::vector<int64_t> strides;
};

// Dimensions that are walked in row-major order, `tile` indices of the last one at a time.
struct Nest {
  // Never empty.
  std::vector<Dimension> dimensions;
  int64_t tile = 1;

  const Dimension& last() const { return dimensions.back(); }
  int64_t steps() const;
  // Whether the view has different elements at different indices.
  bool Moves(int view) const;
  // Sets `to` to the views' addresses at a step, given those at step 0 in `from`. Returns how many
  // indices of the last dimension the step covers.
  int64_t Seek(int64_t step, std::byte* const* from, std::byte** to) const;
};

struct Space {
  Nest rows;
  Nest columns;
  // Whether a row must stay on one thread.
  bool whole_rows = false;

  // All views have one shape. Dimensions merge where strides allow. If the expression has no use
  // for rows, they are also reordered to suit the memory.
  static Space For(const plan::Fused& fused, absl::Span<const plan::View> views);
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_FUSED_SPACE_H_
