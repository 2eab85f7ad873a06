// A model as a row of layers, between any two of which it can be cut, and what a stage costs.
#ifndef APCC_PASSES_STAGES_CHAIN_H_
#define APCC_PASSES_STAGES_CHAIN_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace apcc::stages {

// Times are whole nanoseconds for one micro-batch, so that equal layers tie exactly. Bytes are
// those of one rank.
struct Layer {
  int64_t time = 0;
  int64_t lasting_bytes = 0;
  // For each micro-batch in flight.
  int64_t kept_bytes = 0;
  // Only while the layer runs.
  int64_t passing_bytes = 0;
  // Where the job puts it. These never descend along the chain.
  std::optional<int> stage;
};

// An activation or a parameter that later layers read too, and its cost to a stage that lacks it.
struct Link {
  int from = 0;
  // Ascending, and after `from`.
  std::vector<int> readers;
  int64_t time = 0;
  int64_t lasting_bytes = 0;
  int64_t kept_bytes = 0;
};

struct Chain {
  std::vector<Layer> layers;
  std::vector<Link> links;
};

struct StageCost {
  // Of its layers and `transfer_time`.
  int64_t time = 0;
  // Of what it receives or of what it sends, whichever is longer, since the two overlap. The ends
  // of a pipeline thus pay what the stages between them do, and equal layers give equal stages.
  int64_t transfer_time = 0;
  // With the most that a layer needs in passing.
  int64_t fixed_bytes = 0;
  int64_t kept_bytes = 0;

  int64_t PeakBytes(int in_flight) const { return fixed_bytes + in_flight * kept_bytes; }
};

// The cost of every run of layers.
class StageCosts {
 public:
  explicit StageCosts(const Chain& chain);

  // `begin` is below `end`.
  const StageCost& Of(int begin, int end) const { return by_end_[end][begin]; }

 private:
  std::vector<std::vector<StageCost>> by_end_;
};

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_CHAIN_H_
