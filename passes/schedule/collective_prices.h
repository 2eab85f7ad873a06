// The estimator's times of the collectives in a program.
#ifndef APCC_PASSES_SCHEDULE_COLLECTIVE_PRICES_H_
#define APCC_PASSES_SCHEDULE_COLLECTIVE_PRICES_H_

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/cluster/cluster.h"
#include "ir/dialect/ops.h"

namespace apcc {

// What the busiest rank gives or gets, whichever is more.
inline double BytesOf(CollectiveOp op) {
  double bytes = 0;
  for (auto [input, output] : llvm::zip(op.getInputs(), op.getOutputs())) {
    bytes += static_cast<double>(std::max(LargestShardBytes(input), LargestShardBytes(output)));
  }
  return bytes;
}

class CollectivePrices {
 public:
  explicit CollectivePrices(Cluster cluster) : cluster_(std::move(cluster)) {}

  const Cluster& cluster() const { return cluster_; }

  // If `op`, which is no exchange, carried so many bytes.
  double Seconds(CollectiveOp op, double bytes) {
    const Mesh& mesh = op.getFrom(0).mesh;
    const Axes axes = op.getAxes();
    const auto [entry, is_new] = spreads_.try_emplace({mesh, axes});
    if (is_new) entry->second = cluster_.SpreadOf(mesh.Group(mesh.ranks().front(), axes));
    return cluster_.CollectiveSeconds(op.getKind(), entry->second, bytes);
  }

 private:
  Cluster cluster_;
  absl::flat_hash_map<std::pair<Mesh, Axes>, GroupSpread> spreads_;
};

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_COLLECTIVE_PRICES_H_
