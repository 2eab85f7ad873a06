// Weighs the ways to meet a memory limit: uneven stages, or recomputation.
#ifndef APCC_PASSES_STAGES_CUT_CHOICE_H_
#define APCC_PASSES_STAGES_CUT_CHOICE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "passes/stages/cuts.h"

namespace apcc::stages {

struct CutChoice {
  std::vector<int> bounds;
  // Of the fullest worker, under the most recomputation.
  int64_t least_peak_bytes = 0;
  // The slowest stage's time over what it could be with ample memory, recomputation left out.
  double unevenness = 1;
};

// `chains` are one model under more and more recomputation, of which each worker takes as little as
// fits. If no cuts fit, those that need the least are chosen.
std::optional<CutChoice> ChooseCuts(absl::Span<const Chain> chains, const Workers& workers);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_CUT_CHOICE_H_
