// A model's forward pass as a list of calls of its modules.
#ifndef APCC_COMPILER_PROFILE_CALLS_H_
#define APCC_COMPILER_PROFILE_CALLS_H_

#include <limits>
#include <vector>

#include "absl/types/span.h"
#include "compiler/profile/model_facts.h"
#include "compiler/profile/module_tree.h"
#include "proto/plan.pb.h"

namespace apcc::profile {

// Adds the modules of the nodes to `tree`, and gives each node's. In a model without module paths,
// a node belongs to the module that its parameter's name says, or else is a module itself.
std::vector<int> AddNodeModules(const ModelFacts& facts, ModuleTree& tree);

// For each of Plan.origins: its node, in ModelFacts::nodes, or -1.
std::vector<int> NodesOfOrigins(const proto::Plan& plan, const ModelFacts& facts);

// Consecutive nodes of one module.
struct ModuleCall {
  int module = 0;
  // False for what a module does itself between the calls of others, such as a residual's addition.
  bool is_leaf = true;
  // In ModelFacts::nodes.
  std::vector<int> nodes;
  // In ModelFacts::values: what it takes from outside, and what it gives to other calls or as an
  // output.
  std::vector<int> operands;
  std::vector<int> results;
  // In ModelFacts::parameters: what it reads.
  std::vector<int> parameters;
};

// A module at `depth` counts as a leaf, with all that it holds. Views between leaves are no call.
std::vector<ModuleCall> FindCalls(const ModelFacts& facts, const ModuleTree& tree,
                                  absl::Span<const int> node_modules,
                                  int depth = std::numeric_limits<int>::max());

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_CALLS_H_
