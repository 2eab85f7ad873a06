// Cuts a chain of layers into the stages of a pipeline.
#ifndef APCC_PASSES_STAGES_CUTS_H_
#define APCC_PASSES_STAGES_CUTS_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "passes/stages/chain.h"

namespace apcc::stages {

// Stage s runs on worker s % workers.
struct Workers {
  int count = 1;
  int64_t memory_bytes = 0;
  // For each stage, the most micro-batches that it holds at once.
  std::vector<int> in_flight;
};

// Less is better, and an earlier member decides.
struct Score {
  // Of the fullest worker, or the memory of one if that is more.
  int64_t peak_bytes = 0;
  // Virtual stages run in rounds, so a slow one holds up all, however fast its worker's others are.
  int64_t slowest_stage = 0;
  int64_t slowest_worker = 0;
  // The sum of the squares of the stages' times.
  __int128 imbalance = 0;
  int64_t transfer_time = 0;

  auto operator<=>(const Score&) const = default;
};

struct Cuts {
  // Each stage's first layer, and then the number of layers.
  std::vector<int> bounds;
  Score score;
  // Of the fullest worker.
  int64_t peak_bytes = 0;
};

// The cuts with the least score, if each stage can be given a layer. With virtual stages, a chain
// that is too long to search gets cuts that no change within one round of stages improves.
std::optional<Cuts> FindCuts(const Chain& chain, const Workers& workers);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_CUTS_H_
