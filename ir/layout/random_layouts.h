// Seeded meshes and shardings for tests, with inner factors, parts of axes and uneven shards.
#ifndef APCC_IR_LAYOUT_RANDOM_LAYOUTS_H_
#define APCC_IR_LAYOUT_RANDOM_LAYOUTS_H_

#include <algorithm>
#include <random>
#include <vector>

#include "ir/layout/region.h"
#include "ir/layout/sharding.h"

namespace apcc {

inline int64_t Below(std::mt19937& random, int64_t limit) {
  return static_cast<int64_t>(random() % limit);
}

inline Sharding RandomSharding(std::mt19937& random, const Mesh& mesh,
                               absl::Span<const int64_t> shape, bool allow_partial = false) {
  Axes axes;
  for (int a = 0; a < std::ssize(mesh.axes()); ++a) {
    const int64_t size = mesh.axes()[a].size;
    if (size == 4 && Below(random, 3) == 0) {
      axes.insert(axes.end(), {AxisRef{a, 2, 2}, AxisRef{a, 2, 1}});
    } else if (size > 1) {
      axes.push_back(mesh.WholeAxis(a));
    }
  }
  std::ranges::shuffle(axes, random);

  std::vector<std::vector<Factor>> dims;
  for (int64_t size : shape) {
    const int64_t outer = 2 + Below(random, 2);
    const bool factored = size % outer == 0 && Below(random, 3) == 0;
    dims.push_back(factored ? std::vector<Factor>{{outer}, {size / outer}}
                            : std::vector<Factor>{{size}});
  }
  Axes partial;
  for (const AxisRef& ref : axes) {
    const int64_t d = Below(random, std::ssize(dims) + 1);
    if (d < std::ssize(dims)) {
      dims[d][Below(random, std::ssize(dims[d]))].axes.push_back(ref);
    } else if (allow_partial && Below(random, 3) != 0) {
      partial.push_back(ref);
    }
  }
  Sharding sharding{mesh};
  for (const std::vector<Factor>& factors : dims) sharding.dims.emplace_back(factors);
  return sharding.WithPartial(partial, proto::SUM);
}

// The row-major positions of a region's elements.
inline std::vector<int64_t> Positions(const Region& region, absl::Span<const int64_t> shape) {
  std::vector<int64_t> positions;
  ForEachStretch(region, shape, [&](int64_t offset, int64_t count) {
    for (int64_t i = 0; i < count; ++i) positions.push_back(offset + i);
  });
  return positions;
}

inline std::vector<int64_t> HeldBy(const Sharding& sharding, int64_t rank) {
  return Positions(ShardRegion(sharding, sharding.mesh.CoordinatesOf(rank)), sharding.shape());
}

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_RANDOM_LAYOUTS_H_
