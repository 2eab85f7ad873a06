// Where to cut a chain of layers, so that the backward pass holds the least at once.
//
//   PlaceResetPoints({10, 8, 8, 9, 7, 7, 5, 4, 4}, 1)  // Point 4, and a largest segment of 35.
#ifndef APCC_PASSES_RECOMPUTE_RESET_POINTS_H_
#define APCC_PASSES_RECOMPUTE_RESET_POINTS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace apcc {

struct ResetPoints {
  // The layers that begin a segment, but for the first. They ascend.
  std::vector<int> points;
  int64_t largest_segment = 0;
};

// At most `count` points that minimize the largest sum of a segment's activations, and no more
// than that takes.
ResetPoints PlaceResetPoints(absl::Span<const int64_t> activations, int count);

// The placement, of any count, for which the largest segment and the kept inputs are the least
// together. `inputs[i]` is what a point at layer i keeps.
ResetPoints PlaceBestResetPoints(absl::Span<const int64_t> activations,
                                 absl::Span<const int64_t> inputs);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_RESET_POINTS_H_
