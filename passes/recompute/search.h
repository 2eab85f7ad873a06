// Searches for the least recomputation that fits a memory limit, in few trial compilations.
#ifndef APCC_PASSES_RECOMPUTE_SEARCH_H_
#define APCC_PASSES_RECOMPUTE_SEARCH_H_

#include <compare>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace apcc {

// How much one mesh recomputes, of what the job leaves to `auto`. The first attentions and blocks
// are taken: their activations would be held longest.
struct RecomputeAmount {
  int attentions = 0;
  int blocks = 0;
  // If not 0, the blocks are merged into at most this many segments.
  int segments = 0;
  auto operator<=>(const RecomputeAmount&) const = default;
};

// An amount for each mesh of the job.
using RecomputeChoice = std::vector<RecomputeAmount>;

// The memory that a choice needs on each mesh.
using MemoryOfChoice =
    absl::FunctionRef<absl::StatusOr<std::vector<int64_t>>(const RecomputeChoice&)>;

// `most` has all of each mesh's attentions and blocks. Returns the least that fits by blocks alone,
// and if it differs, the least that takes attentions first. A mesh on which nothing fits gets what
// needs the least memory. Meshes are searched side by side, so many take no more trials than one.
absl::StatusOr<std::vector<RecomputeChoice>> FindLeastRecomputation(const RecomputeChoice& most,
                                                                    int64_t limit,
                                                                    MemoryOfChoice memory);

// The same, where meshes with equal numbers in `owners` share one memory, as virtual stages do.
// They get one amount between them, which goes to the earliest first.
absl::StatusOr<std::vector<RecomputeChoice>> FindLeastRecomputation(const RecomputeChoice& most,
                                                                    const std::vector<int>& owners,
                                                                    int64_t limit,
                                                                    MemoryOfChoice memory);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_SEARCH_H_
