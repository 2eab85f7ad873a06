// Layouts that cut each shard of another further, so that a slice or a reduce-scatter leads to them
// and an all-gather leads back. The cutting axes leave the partial ones.
#ifndef APCC_PASSES_RESHARD_FINER_LAYOUTS_H_
#define APCC_PASSES_RESHARD_FINER_LAYOUTS_H_

#include <optional>
#include <vector>

#include "ir/layout/sharding.h"

namespace apcc {

// Cuts `layout` by `axes` where `model` does, in each dimension in which that is possible. Nothing
// if it is in none. No axis may split `layout` already.
std::optional<Sharding> CutLike(const Sharding& layout, const Sharding& model, const Axes& axes);

// Ways to cut `layout` by all of `axes`: like `model` as far as possible, and then in any one
// dimension, which they divide evenly if there is such a one.
std::vector<Sharding> CutsBy(const Sharding& layout, const Sharding& model, const Axes& axes);

}  // namespace apcc

#endif  // APCC_PASSES_RESHARD_FINER_LAYOUTS_H_
