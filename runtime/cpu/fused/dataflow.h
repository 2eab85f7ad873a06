// An expression as a sequence of tile operations on values, each at the level where it varies:
// once per call, once per row, or at every point.
#ifndef APCC_RUNTIME_CPU_FUSED_DATAFLOW_H_
#define APCC_RUNTIME_CPU_FUSED_DATAFLOW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {

enum class Level : uint8_t { kUniform, kRow, kPoint };

struct Dataflow {
  // Lives in a register, unless it has a view or a constant.
  struct Value {
    ElementType type = proto::F32;
    Level level = Level::kUniform;
    std::optional<int> view;
    // The element is in the low bytes.
    std::optional<uint64_t> constant;
  };

  struct Op {
    OpSpec spec;
    int result = 0;
    std::vector<int> arguments;
  };

  // What can be computed from the row reductions of earlier passes. For each block of rows,
  // `row_ops` run once and then `point_ops` run on each chunk.
  struct Pass {
    std::vector<Op> row_ops;
    std::vector<Op> point_ops;
  };

  std::vector<Value> values;
  std::vector<Op> uniform_ops;
  // Values at points last from pass to pass only if a row is a single chunk. Within a pass, all
  // inputs are read before the first plain store.
  std::vector<Pass> passes;

  // `views` are the inputs and then the outputs. An accumulated output has its accumulator type.
  static Dataflow For(const plan::Expression& expression, absl::Span<const plan::View> views,
                      const Space& space);
};

// The reduction of no elements of `type`, as the bits of its accumulator.
uint64_t EmptyReduction(proto::Reduction reduction, ElementType type);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_FUSED_DATAFLOW_H_
