// A dataflow with its values placed in memory and its loops chosen: what the interpreter runs.
#ifndef APCC_RUNTIME_CPU_FUSED_PROGRAM_H_
#define APCC_RUNTIME_CPU_FUSED_PROGRAM_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {

struct TileProgram {
  // A tile at `offset` bytes from a base address. There is a base for each view, which follows the
  // current tile, and a last one for the thread's registers.
  struct Operand {
    int base = 0;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
  };

  // Bytes of a later tile to fetch into the cache.
  struct Prefetch {
    int base = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  struct Step {
    OpSpec spec;
    TileOp op = nullptr;
    Operand result;
    std::array<Operand, 3> arguments;
    // In every operand, each row follows on from the last, so the tile can be run as one row.
    bool flat = false;
    // Only some steps touch memory. Spread over all of them, its latency hides behind arithmetic.
    std::vector<Prefetch> prefetches;
  };

  // Row steps see a block as one row, with a column for each of its rows.
  struct Pass {
    std::vector<Step> row_steps;
    std::vector<Step> point_steps;
  };

  // What the registers start with.
  std::vector<uint64_t> constants;
  int64_t register_bytes = 0;
  std::vector<Step> uniform_steps;
  std::vector<Pass> passes;

  // `views` are the inputs and then the outputs. An accumulated output has its accumulator type.
  static absl::StatusOr<TileProgram> For(const plan::Expression& expression,
                                         absl::Span<const plan::View> views, const Space& space);
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_FUSED_PROGRAM_H_
