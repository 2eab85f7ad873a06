// Classes of ranks while they are being split. They start as the stages, and a split costs only as
// much as the ranks that it concerns. Private to //ir/plan:timeline.
#ifndef APCC_IR_PLAN_RANK_PARTITION_H_
#define APCC_IR_PLAN_RANK_PARTITION_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/plan/rank_classes.h"

namespace apcc::plan {

class RankPartition {
 public:
  using Key = std::vector<int64_t>;
  using Groups = std::vector<std::vector<int64_t>>;
  // One end of a message of an exchange.
  struct Link {
    int64_t peer = 0;
    // Negative for what is sent.
    int64_t count = 0;
  };
  // By rank.
  using Links = absl::flat_hash_map<int64_t, std::vector<Link>>;

  RankPartition(const Plan& plan, int64_t devices_per_node);

  int ClassesIn(int stage) const { return classes_in_stage_[stage]; }
  RankClasses Classes() const;

  // Keeps ranks together only if `describe` appends the same to their keys. It is called in the
  // order of `ranks`, which must be whole classes, as a mesh's are.
  void Split(absl::Span<const int64_t> ranks, absl::FunctionRef<void(int64_t rank, Key&)> describe);
  void SplitOn(const Mesh& mesh, absl::FunctionRef<int64_t(const Coordinates&)> property);
  // By the classes in a rank's group, and by how the group is spread over nodes.
  void SplitByGroups(const Groups& groups);
  void SplitByLinks(const Mesh& mesh, const Links& links);
  // By the rank at the same place in `other`.
  void SplitByTwins(const Mesh& mesh, const Mesh& other);

 private:
  // 0 for the same rank, 1 within a node, and 2 over the network.
  int64_t Distance(int64_t a, int64_t b) const;
  // The sorted sizes of the group's parts in each node.
  Key SpreadOf(absl::Span<const int64_t> group) const;

  const Plan& plan_;
  int64_t devices_per_node_;
  std::vector<int> class_of_rank_;
  std::vector<int> classes_in_stage_;
  int class_count_;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_RANK_PARTITION_H_
