// Spreads the user's shardings over the graph, and settles how each op runs.
#ifndef APCC_PASSES_COMPLETION_PROPAGATION_H_
#define APCC_PASSES_COMPLETION_PROPAGATION_H_

#include <vector>

#include "passes/completion/graph.h"
#include "passes/reshard/reshard_plan.h"

namespace apcc::completion {

struct NodeLayouts {
  // The layouts in which the op takes its operands.
  std::vector<Sharding> operands;
  // Never partial. For a node with a spec, it obeys the spec.
  Sharding result;
};

// Sweeps forward and backward until no layout grows. Where an op's tensors disagree, it runs in the
// way whose reshards are cheapest, and the earlier operand wins a tie.
std::vector<NodeLayouts> Complete(const Graph& graph, const Mesh& default_mesh,
                                  ReshardPlanner& planner);

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_PROPAGATION_H_
