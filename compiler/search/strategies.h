// The strategies that are worth trying on a mesh axis.
#ifndef APCC_COMPILER_SEARCH_STRATEGIES_H_
#define APCC_COMPILER_SEARCH_STRATEGIES_H_

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/search/axis_line.h"
#include "compiler/search/axis_program.h"
#include "compiler/search/mesh_shapes.h"
#include "compiler/search/problem.h"

namespace apcc::search {

// Solves the integer program of an axis for fast and slow links, cheap and dear memory, and a few
// sizes. The answers are few, and each is then laid out on any size that a mesh asks for. Layouts
// live as long as this does.
class Strategies {
 public:
  explicit Strategies(const Problem& problem) : problem_(problem) {}

  // At least one, and no two run alike.
  absl::StatusOr<std::vector<const AxisLayout*>> For(const MeshAxis& axis);
  // All that are known, with those that differ from the axis's own in how one value is split.
  std::vector<const AxisLayout*> Neighbours(const MeshAxis& axis);

 private:
  struct Line {
    AxisLine line;
    std::deque<AxisLayout> layouts;
    std::set<Strategy> tried;
    std::vector<const AxisLayout*> pool;
  };

  Line& LineOf(const std::string& name, int64_t ranks);
  std::vector<Regime> Regimes(int64_t ranks) const;
  absl::StatusOr<std::vector<Strategy>> Solve(const std::string& name);
  // With handles that make completion follow `chosen` at every product.
  Strategy Steered(Strategy strategy, const std::vector<int>& chosen, Line& line) const;
  // Adds the strategy's layouts that are new, with sequence parallelism and without.
  void Add(Strategy strategy, const MeshAxis& axis);

  const Problem& problem_;
  std::map<std::string, std::vector<Strategy>> solved_;
  std::map<std::pair<std::string, int64_t>, Line> lines_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_STRATEGIES_H_
