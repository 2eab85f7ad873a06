// Plain loops for every tile operation, type and stride.
#ifndef APCC_RUNTIME_CPU_TILE_PORTABLE_OPS_H_
#define APCC_RUNTIME_CPU_TILE_PORTABLE_OPS_H_

#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {

// Null if the function is not defined on the type.
TileOp FindPortableOp(const OpSpec& spec);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_TILE_PORTABLE_OPS_H_
