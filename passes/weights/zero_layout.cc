#include "passes/weights/zero_layout.h"

#include <algorithm>
#include <vector>

#include "ir/plan/axis_parts.h"

namespace apcc {
namespace {

// Shards of an outer factor travel without being copied, which is worth this much imbalance.
constexpr double kToleratedImbalance = 1.1;

}  // namespace

std::optional<Axes> InnermostParts(const Axes& axes, int64_t size) {
  Axes parts;
  for (auto ref = axes.rbegin(); ref != axes.rend() && size > 1; ++ref) {
    const int64_t taken = std::min(size, ref->size);
    if (size % taken != 0 || ref->size % taken != 0) return std::nullopt;
    parts.insert(parts.begin(), {ref->axis, taken, ref->stride});
    size /= taken;
  }
  return size == 1 ? std::optional(parts) : std::nullopt;
}

Axes PartsWithinNode(const Mesh& mesh, const Axes& axes, int64_t node_size) {
  for (int64_t size = std::min(GroupSize(axes), node_size); size > 1; --size) {
    const std::optional<Axes> parts = InnermostParts(axes, size);
    if (!parts) continue;
    auto is_with_first = [&](int64_t rank) {
      const int64_t first = mesh.RankAt(MovedAlong(mesh.CoordinatesOf(rank), *parts, 0));
      return rank / node_size == first / node_size;
    };
    if (std::ranges::all_of(mesh.ranks(), is_with_first)) return *parts;
  }
  return {};
}

Sharding NestInnermost(const Sharding& used, const Axes& axes) {
  const Axes spare = PartsOutside(axes, used.SplitAxes());
  std::vector<Sharding> candidates;
  int64_t smallest = used.LargestShardElements();
  for (size_t d = 0; d < used.dims.size(); ++d) {
    for (size_t f = 0; f < used.dims[d].factors().size(); ++f) {
      DimLayout::Factors factors = used.dims[d].factors();
      factors[f].axes.insert(factors[f].axes.end(), spare.begin(), spare.end());
      Sharding candidate = used;
      candidate.dims[d] = DimLayout(factors);
      if (!candidate.Validate().ok()) continue;
      smallest = std::min(smallest, candidate.LargestShardElements());
      candidates.push_back(std::move(candidate));
    }
  }
  const auto chosen = std::ranges::find_if(candidates, [&](const Sharding& candidate) {
    return static_cast<double>(candidate.LargestShardElements()) <=
           kToleratedImbalance * static_cast<double>(smallest);
  });
  return chosen == candidates.end() ? used : *chosen;
}

}  // namespace apcc
