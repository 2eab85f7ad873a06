// The layouts in which ZeRO stores a tensor.
#ifndef APCC_PASSES_WEIGHTS_ZERO_LAYOUT_H_
#define APCC_PASSES_WEIGHTS_ZERO_LAYOUT_H_

#include <cstdint>
#include <optional>

#include "ir/layout/sharding.h"

namespace apcc {

// The parts of `axes` whose groups are `size` neighbours, if there are such parts.
std::optional<Axes> InnermostParts(const Axes& axes, int64_t size);

// The largest innermost parts of `axes` whose groups stay within a node.
Axes PartsWithinNode(const Mesh& mesh, const Axes& axes, int64_t node_size);

// Cuts the shards of `used` further, along those parts of `axes` on which it is replicated.
Sharding NestInnermost(const Sharding& used, const Axes& axes);

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_ZERO_LAYOUT_H_
