// Lays strategies out on an axis of one size, by the compiler's own completion.
#ifndef APCC_COMPILER_SEARCH_AXIS_LINE_H_
#define APCC_COMPILER_SEARCH_AXIS_LINE_H_

#include <optional>
#include <string_view>

#include "compiler/search/axis_layout.h"
#include "passes/completion/factor_choice.h"
#include "passes/reshard/reshard_plan.h"

namespace apcc::search {

class AxisLine {
 public:
  // `name` is the user's for the axis, or empty.
  AxisLine(const Model& model, const Ways& ways, std::string_view name, int64_t ranks,
           const Cluster& cluster);

  // With the user's specs.
  const completion::Graph& graph() const { return graph_; }
  // None if sequence parallelism is asked for and changes nothing.
  std::optional<AxisLayout> LayOut(const Strategy& strategy);

 private:
  ShardingSpec SpecOf(int node, const Place& place);
  bool IsPlain(int node, const Place& place);

  const Model& model_;
  const Ways& ways_;
  Mesh line_;
  completion::Graph graph_;
  completion::FactorChoice choice_;
  ReshardPlanner planner_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_LINE_H_
