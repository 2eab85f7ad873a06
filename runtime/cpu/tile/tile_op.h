// Loops that apply one simple operation to a small strided matrix. Kernels are built from them.
//
//   TileOp widen = FindTileOp(OpSpec::Cast(proto::BF16, proto::F32));
//   widen({.result = floats, .arguments = {halves}, .rows = 8, .columns = 128});
#ifndef APCC_RUNTIME_CPU_TILE_TILE_OP_H_
#define APCC_RUNTIME_CPU_TILE_TILE_OP_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"

namespace apcc::cpu {

// The type in which elements of `type` are computed: f32, f64, i32, i64 or u64. It holds all their
// values. Booleans are 0 or 1 in i32.
ElementType LaneType(ElementType type);
// The type in which they are reduced: f64, i64 or u64.
ElementType AccumulatorType(ElementType type);

// Strides are in bytes.
struct Tile {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// The result may be the very same tile as an argument.
struct TileCall {
  Tile result;
  std::array<Tile, 3> arguments;
  int64_t rows = 0;
  int64_t columns = 0;
};

using TileOp = void (*)(const TileCall& call);

struct OpSpec {
  enum class Kind : uint8_t {
    // `function`, other than CONVERT, on lanes of `type`. It does not round to a narrower type.
    kFunction,
    // Converts from `type` to `target`. Either `type` is a lane type, or `target` is its lane type.
    kCast,
    // Folds lanes of `type` into a result of their accumulator type, whose strides may be 0.
    kAccumulate,
    // For f32 only: a * b + c, a * b - c and c - a * b, rounded once where the CPU can.
    kMulAdd,
    kMulSub,
    kNegMulAdd,
  };

  static OpSpec Function(proto::ScalarFunction function, ElementType type) {
    return {.kind = Kind::kFunction, .type = type, .function = function};
  }
  static OpSpec Cast(ElementType from, ElementType to) {
    return {.kind = Kind::kCast, .type = from, .target = to};
  }
  static OpSpec Accumulate(proto::Reduction reduction, ElementType type) {
    return {.kind = Kind::kAccumulate, .type = type, .reduction = reduction};
  }

  Kind kind = Kind::kFunction;
  ElementType type = proto::F32;
  ElementType target = proto::F32;
  proto::ScalarFunction function = proto::SCALAR_FUNCTION_UNSPECIFIED;
  proto::Reduction reduction = proto::REDUCTION_UNSPECIFIED;
};

// The fastest loop for tiles with these column strides, the result's first. Without them, one that
// takes any strides. Null if the function is not defined on the type.
TileOp FindTileOp(const OpSpec& spec, absl::Span<const int64_t> column_strides = {});

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_TILE_TILE_OP_H_
