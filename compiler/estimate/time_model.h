// How long single instructions take when nothing else runs. The simulation decides when they run,
// and how much they slow each other.
#ifndef APCC_COMPILER_ESTIMATE_TIME_MODEL_H_
#define APCC_COMPILER_ESTIMATE_TIME_MODEL_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/estimate/kernel_work.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"
#include "ir/plan/rank_program.h"

namespace apcc {

// Answers must be the same for the ranks of a class (ir/plan/rank_classes.h).
class TimeModel {
 public:
  // The shares of a collective's time for which it fills the rank's links.
  struct LinkShares {
    double local = 0;
    double network = 0;
  };

  virtual ~TimeModel() = default;

  // From the moment when `rank` and all of its partners are ready.
  virtual double Seconds(const plan::Instruction& instruction, int64_t rank) const = 0;
  virtual LinkShares SharesOfLinks(const plan::Instruction& collective, int64_t rank) const {
    return {};
  }
};

// The cluster's prices. Kernels go at the pace of the slowest of the plan's devices.
class RooflineModel final : public TimeModel {
 public:
  // The plan must outlive the model, which is for one thread.
  RooflineModel(const plan::Plan& plan, Cluster cluster);

  double Seconds(const plan::Instruction& instruction, int64_t rank) const override;
  LinkShares SharesOfLinks(const plan::Instruction& collective, int64_t rank) const override;

 private:
  LinkTime CollectiveTime(const plan::Instruction& instruction, int64_t rank) const;
  LinkTime ExchangeTime(const plan::Collective& exchange, ElementType type, int64_t rank) const;

  const plan::Plan& plan_;
  Cluster cluster_;
  // By stage: the most ranks that it has on one node.
  std::vector<int64_t> ranks_on_a_node_;
  // A group can have thousands of ranks, and all layers use the same few groups.
  mutable absl::flat_hash_map<std::vector<int64_t>, GroupSpread> spreads_;
};

// What a ring brings to `rank`, or in an exchange what other ranks send it. 0 for a kernel.
double BytesReceived(const plan::Instruction& instruction, int64_t rank);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_TIME_MODEL_H_
