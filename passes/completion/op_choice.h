// Chooses how one op runs, from the layouts that its tensors have so far.
#ifndef APCC_PASSES_COMPLETION_OP_CHOICE_H_
#define APCC_PASSES_COMPLETION_OP_CHOICE_H_

#include <vector>

#include "passes/completion/graph.h"
#include "passes/reshard/reshard_plan.h"

namespace apcc::completion {

// Weighing each operand against all others would take quadratic time for such an op, as a concat
// of every step of an unrolled sequence is. So it gets rougher choices, which cost no correctness.
inline bool HasManyOperands(const Node& node) { return node.operands.size() > 16; }

// Whether the user left the dimension to the compiler.
bool IsOpen(const Node& node, size_t dim);

// The axes that `finer` adds, if it only cuts the chunks of `coarser` further.
Axes AddedAxes(const DimLayout& coarser, const DimLayout& finer);

// What a layout means on `mesh`, which is the node's or that of one of its operands.
Sharding Carried(const Node& node, const Sharding& layout, const Mesh& mesh);

// Adopts a tensor's layout, also where that cuts a factor further than the assignment does.
void Absorb(const FactorRule& rule, Assignment& assignment, const TensorFactors& tensor,
            absl::Span<const DimLayout> dims);

// The node's `layout`, with its open dimensions cut further as in `offer` where the axes are free.
Sharding Extended(const Node& node, Sharding layout, const Sharding& offer);

// As the tensors lie, if they agree. Otherwise in the way whose reshards are cheapest, and the
// earlier operand wins a tie. KnownChoices lists what this reads of a node.
Assignment ChooseAssignment(const Graph& graph, const std::vector<Sharding>& layouts, int node,
                            ReshardPlanner& planner);

}  // namespace apcc::completion

#endif  // APCC_PASSES_COMPLETION_OP_CHOICE_H_
