// Vector loops for the tile operations that training spends its time in, built for several
// instruction sets and chosen at run time.
#ifndef APCC_RUNTIME_CPU_TILE_SIMD_OPS_H_
#define APCC_RUNTIME_CPU_TILE_SIMD_OPS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {

// Null if there is no vector loop for this operation and these strides, the result's first.
TileOp FindSimdOp(const OpSpec& spec, absl::Span<const int64_t> column_strides);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_TILE_SIMD_OPS_H_
