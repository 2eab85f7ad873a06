// Chooses how an op runs once for all ops that are alike and see the same layouts, as those of a
// model's repeated layers do.
#ifndef APCC_PASSES_COMPLETION_KNOWN_CHOICES_H_
#define APCC_PASSES_COMPLETION_KNOWN_CHOICES_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/container/node_hash_set.h"
#include "passes/completion/graph.h"
#include "passes/reshard/reshard_plan.h"

namespace apcc::completion {

// An assignment, and the layouts that it gives the op's tensors on the op's mesh.
struct Choice {
  Assignment assignment;
  std::vector<Sharding> operands;
  Sharding result;
};

class KnownChoices {
 public:
  // Both must outlive this.
  KnownChoices(const Graph& graph, ReshardPlanner& planner);

  // What ChooseAssignment gives. It lasts as long as this.
  const Choice& Of(const std::vector<Sharding>& layouts, int node);

 private:
  const Graph& graph_;
  ReshardPlanner& planner_;
  // For each node, the first that is like it.
  std::vector<const Node*> first_alike_;
  absl::node_hash_set<Sharding> layouts_;
  // By that node, then the layouts of the result and the operands.
  absl::node_hash_map<absl::InlinedVector<const void*, 5>, Choice> choices_;
};

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_KNOWN_CHOICES_H_
