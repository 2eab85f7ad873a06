// Sets of a tensor's elements that are a product of one index set per dimension, as every shard
// and every overlap of two shards is.
#ifndef APCC_IR_LAYOUT_REGION_H_
#define APCC_IR_LAYOUT_REGION_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/layout/sharding.h"

namespace apcc {

// For each dimension, ascending runs that do not overlap.
using Region = std::vector<std::vector<Run>>;

Region WholeRegion(absl::Span<const int64_t> shape);
// The global indices of the shard at `at`.
Region ShardRegion(const Sharding& sharding, const Coordinates& at);

// The shape of the dense array that holds the region.
Shape RegionShape(const Region& region);
int64_t RegionElements(const Region& region);

// The elements of `shard` that are also in `other`, as indices into the shard's own dense array.
Region LocalOverlap(const Region& shard, const Region& other);

// Visits the region's contiguous stretches in a dense array of `shape`, in row-major order.
// Allocates nothing.
void ForEachStretch(const Region& region, absl::Span<const int64_t> shape,
                    absl::FunctionRef<void(int64_t offset, int64_t count)> visit);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_REGION_H_
