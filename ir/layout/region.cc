#include "ir/layout/region.h"

#include <algorithm>

namespace apcc {
namespace {

int64_t TotalLength(const std::vector<Run>& runs) {
  int64_t length = 0;
  for (const Run& run : runs) length += run.length;
  return length;
}

std::vector<Run> LocalOverlapOfRuns(const std::vector<Run>& shard, const std::vector<Run>& other) {
  std::vector<Run> overlap;
  int64_t local_start = 0;
  size_t first = 0;
  for (const Run& run : shard) {
    const int64_t end = run.start + run.length;
    while (first < other.size() && other[first].start + other[first].length <= run.start) ++first;
    for (size_t i = first; i < other.size() && other[i].start < end; ++i) {
      const int64_t low = std::max(run.start, other[i].start);
      const int64_t high = std::min(end, other[i].start + other[i].length);
      const Run local{local_start + low - run.start, high - low};
      if (!overlap.empty() && overlap.back().start + overlap.back().length == local.start) {
        overlap.back().length += local.length;
      } else {
        overlap.push_back(local);
      }
    }
    local_start += run.length;
  }
  return overlap;
}

// `dims` are the dimensions still to walk; each index of the last one stands for `inner` elements.
void Walk(absl::Span<const std::vector<Run>> dims, const int64_t* shape, int64_t outer_index,
          int64_t inner, absl::FunctionRef<void(int64_t, int64_t)> visit) {
  for (const Run& run : dims.front()) {
    const int64_t first = outer_index * *shape + run.start;
    if (dims.size() == 1) {
      visit(first * inner, run.length * inner);
      continue;
    }
    for (int64_t i = 0; i < run.length; ++i) {
      Walk(dims.subspan(1), shape + 1, first + i, inner, visit);
    }
  }
}

}  // namespace

Region WholeRegion(absl::Span<const int64_t> shape) {
  Region region;
  region.reserve(shape.size());
  for (int64_t size : shape) region.push_back({Run{0, size}});
  return region;
}

Region ShardRegion(const Sharding& sharding, const Coordinates& at) {
  Region region;
  region.reserve(sharding.dims.size());
  for (const DimLayout& dim : sharding.dims) region.push_back(dim.Runs(at));
  return region;
}

Shape RegionShape(const Region& region) {
  Shape shape;
  for (const std::vector<Run>& runs : region) shape.push_back(TotalLength(runs));
  return shape;
}

int64_t RegionElements(const Region& region) {
  int64_t count = 1;
  for (const std::vector<Run>& runs : region) count *= TotalLength(runs);
  return count;
}

Region LocalOverlap(const Region& shard, const Region& other) {
  Region overlap;
  overlap.reserve(shard.size());
  for (size_t d = 0; d < shard.size(); ++d) {
    overlap.push_back(LocalOverlapOfRuns(shard[d], other[d]));
  }
  return overlap;
}

void ForEachStretch(const Region& region, absl::Span<const int64_t> shape,
                    absl::FunctionRef<void(int64_t offset, int64_t count)> visit) {
  if (RegionElements(region) == 0) return;
  size_t rank = region.size();
  int64_t inner = 1;
  while (rank > 0 && region[rank - 1].front().length == shape[rank - 1]) inner *= shape[--rank];
  if (rank == 0) return visit(0, inner);
  Walk(absl::MakeConstSpan(region).first(rank), shape.data(), 0, inner, visit);
}

}  // namespace apcc
