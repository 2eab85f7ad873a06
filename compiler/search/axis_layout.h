// Annotations for one mesh axis, and what they come to.
#ifndef APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_
#define APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "compiler/search/ways.h"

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

// A dimension of `size` with each of `splits` at its place, if the places nest.
std::optional<DimLayout> DimWith(int64_t size, std::vector<std::pair<Place, AxisRef>> splits);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_LAYOUT_H_
