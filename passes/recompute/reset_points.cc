#include "passes/recompute/reset_points.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace apcc {
namespace {

// The fewest points with which no segment exceeds `limit`, which no single layer does.
ResetPoints FillSegments(absl::Span<const int64_t> activations, int64_t limit) {
  ResetPoints placed;
  int64_t segment = 0;
  for (int i = 0; i < std::ssize(activations); ++i) {
    if (segment + activations[i] > limit) {
      placed.points.push_back(i);
      segment = 0;
    }
    segment += activations[i];
    placed.largest_segment = std::max(placed.largest_segment, segment);
  }
  return placed;
}

}  // namespace

ResetPoints PlaceResetPoints(absl::Span<const int64_t> activations, int count) {
  if (activations.empty()) return {};
  int64_t low = std::ranges::max(activations);
  int64_t high = std::accumulate(activations.begin(), activations.end(), int64_t{0});
  while (low < high) {
    const int64_t middle = std::midpoint(low, high);
    if (std::ssize(FillSegments(activations, middle).points) <= count) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return FillSegments(activations, low);
}

ResetPoints PlaceBestResetPoints(absl::Span<const int64_t> activations,
                                 absl::Span<const int64_t> inputs) {
  ResetPoints best;
  int64_t least = std::numeric_limits<int64_t>::max();
  // The total is flat around its minimum, so large counts can go in strides.
  for (int count = 0; count < std::ssize(activations); count += 1 + count / 32) {
    ResetPoints placed = PlaceResetPoints(activations, count);
    int64_t total = placed.largest_segment;
    for (int point : placed.points) total += inputs[point];
    // Of equal totals, shorter segments compute less again.
    if (total > least) continue;
    least = total;
    best = std::move(placed);
  }
  return best;
}

}  // namespace apcc
