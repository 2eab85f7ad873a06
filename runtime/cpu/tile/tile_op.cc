#include "runtime/cpu/tile/tile_op.h"

#include <cstdint>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "runtime/cpu/tile/portable_ops.h"
#include "runtime/cpu/tile/simd_ops.h"

namespace apcc::cpu {

ElementType LaneType(ElementType type) {
  if (IsFloat(type)) return type == proto::F64 ? proto::F64 : proto::F32;
  if (ByteWidth(type) < 4) return proto::I32;
  return type == proto::U32 ? proto::I64 : type;
}

ElementType AccumulatorType(ElementType type) {
  if (IsFloat(type)) return proto::F64;
  return type == proto::U64 ? proto::U64 : proto::I64;
}

TileOp FindTileOp(const OpSpec& spec, absl::Span<const int64_t> column_strides) {
  const TileOp simd = column_strides.empty() ? nullptr : FindSimdOp(spec, column_strides);
  return simd != nullptr ? simd : FindPortableOp(spec);
}

}  // namespace apcc::cpu
