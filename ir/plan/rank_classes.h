// Ranks that cannot be told apart, so that one of them can stand for all in a check or a
// simulation.
//
// Two ranks share a class if they run the same stage with the same shapes, play the same part in
// every load and broadcast, and in every collective meet the same classes over the same kind of
// links. The last condition is recursive; classes are split until it holds. So the ranks of a class
// reach each instruction at the same moment. An evenly sharded mesh has a handful of classes,
// whatever its size.
#ifndef APCC_IR_PLAN_RANK_CLASSES_H_
#define APCC_IR_PLAN_RANK_CLASSES_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

struct RankClasses {
  // By default all links are alike, as within one node.
  static RankClasses Of(const Plan& plan, int64_t devices_per_node = Mesh::kMaxRanks);
  // Coarser classes, whose ranks may differ in start-up. If there are `node_labels`, one for each
  // node, ranks under different labels are told apart.
  static RankClasses OfStep(const Plan& plan, int64_t devices_per_node = Mesh::kMaxRanks,
                            absl::Span<const int> node_labels = {});
  // A class for each rank.
  static RankClasses EveryRank(const Plan& plan);

  std::vector<int> class_of_rank;
  // The lowest rank of each class, ascending.
  std::vector<int64_t> representatives;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_RANK_CLASSES_H_
