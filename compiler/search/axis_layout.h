// What annotations for one mesh axis come to, by the compiler's own completion.
#ifndef APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_
#define APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_

#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "compiler/search/ways.h"
#include "passes/completion/factor_choice.h"
#include "passes/reshard/reshard_plan.h"

namespace apcc::search {

// Annotations for an axis of any size.
struct Strategy {
  // By node. An input or a matrix that is left out stays whole.
  std::map<int, Place> places;
  bool sequence_parallel = false;
  auto operator<=>(const Strategy&) const = default;
};

// Whether a strategy decides on the node. Vectors follow by completion.
bool IsDecided(const Model& model, int node);

// Whether `test` holds of the nodes that do most of the model's work.
bool HoldsForMostWork(const Model& model, absl::FunctionRef<bool(int)> test);

struct AxisLayout {
  // Shares are those of the rank with the most.
  struct OpShare {
    absl::InlinedVector<std::pair<int, double>, 1> factors;
    double work = 1;
    double result = 1;
    // Of the result, as the backward pass would keep it.
    double kept = 1;
    absl::InlinedVector<Place, 3> operands;
    Place place;
    // Whether naming the axis in a spec gives that place, with no factor spelled out.
    bool is_plain = true;
    // Of a parameter.
    bool reduces_gradient = false;
  };
  struct Transfer {
    int node = 0;
    proto::CollectiveKind kind = proto::ALL_REDUCE;
    bool is_backward = false;
  };

  Strategy strategy;
  int64_t ranks = 1;
  // By node.
  std::vector<OpShare> ops;
  std::vector<Transfer> transfers;
  // The nodes that need a spec.
  std::vector<int> annotated;
  bool splits_batch = false;
  bool splits_inputs = false;
  bool splits_parameters = false;

  // ZeRO cannot split a parameter again over the same ranks.
  bool TakesZero() const { return splits_inputs && !splits_parameters; }
  // Whether every op runs as in `other`.
  bool RunsAs(const AxisLayout& other) const;
};

// Lays strategies out on an axis of one size.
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

// A dimension of `size` with each of `splits` at its place, if the places nest.
std::optional<DimLayout> DimWith(int64_t size, std::vector<std::pair<Place, AxisRef>> splits);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_
