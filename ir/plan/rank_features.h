// Everything in a plan that can differ between the ranks of a stage, each thing once. Private to
// //ir/plan:timeline.
#ifndef APCC_IR_PLAN_RANK_FEATURES_H_
#define APCC_IR_PLAN_RANK_FEATURES_H_

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

using MeshAxes = std::pair<int, Axes>;
using ShardingPair = std::pair<int, int>;

class RankFeatures {
 public:
  RankFeatures(const Plan& plan, bool with_startup);

  absl::flat_hash_set<std::pair<int, Factor>> uneven_factors;
  // Groups whose first rank has a part of its own.
  std::set<MeshAxes> roots;
  // The shard under the first sharding ought to lie within that under the second.
  std::set<ShardingPair> nestings;
  std::set<MeshAxes> groups;
  std::set<ShardingPair> exchanges;
  // A sharding, the group's axes and the shift.
  std::set<std::tuple<int, Axes, int>> shifts;
  // By their bytes.
  std::map<std::string, const proto::Window*> split_windows;

 private:
  void AddFactor(int mesh, const Factor& factor);
  void Add(const Plan& plan, const proto::Instruction& instruction);

  std::vector<int> first_alike_;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_RANK_FEATURES_H_
