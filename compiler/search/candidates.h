// Ranks meshes, layouts and settings by their forecasts, and keeps those that may win.
#ifndef APCC_COMPILER_SEARCH_CANDIDATES_H_
#define APCC_COMPILER_SEARCH_CANDIDATES_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "compiler/search/forecast.h"
#include "compiler/search/strategies.h"

namespace apcc::search {

struct Candidate {
  const MeshLayout* mesh = nullptr;
  Settings settings;
  Forecast forecast;
};

// Candidates point into this.
class Explorer {
 public:
  // Once `should_stop` says so, it makes do with what it has.
  Explorer(const Problem& problem, std::function<bool()> should_stop);

  // Goes through the meshes in the order of a lower bound, until that rules out the rest. Then
  // tries the best with one more axis. Gives up on finding the fastest after `most` meshes.
  absl::Status Explore(size_t most);
  // Adds the meshes that differ from this one in an axis's layout.
  void ExploreAround(const MeshLayout& mesh);

  // They only grow.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  int64_t ranked() const { return ranked_; }

 private:
  struct Bounded {
    // By how many bytes the parameters alone are too many, then the least time.
    std::pair<double, double> bound;
    MeshLayout mesh;
    int idle_flags = 0;
  };

  // Each axis, and the nodes that its groups span.
  using Wiring = std::multiset<std::pair<MeshAxis, int64_t>>;

  // Tries every layout on the axes that have none.
  absl::Status Bound(MeshLayout& mesh, size_t axis, std::vector<Bounded>& bounded);
  void RankInOrder(std::vector<Bounded> bounded, size_t most);
  void Rank(const MeshLayout& given);
  std::vector<MeshLayout> WithAnotherAxis() const;
  const std::vector<Balance>& BalancesOf(int64_t stages);

  const Problem& problem_;
  std::function<bool()> should_stop_;
  Strategies strategies_;
  AxisLinks links_;
  std::map<int64_t, std::vector<Balance>> balances_;
  // Places among the meshes that are being bounded.
  std::map<Wiring, size_t> wirings_;
  std::set<MeshLayout> meshes_;
  std::vector<Candidate> candidates_;
  int64_t ranked_ = 0;
  // A mesh on which more of the job's flags do nothing is left out.
  int fewest_idle_flags_ = std::numeric_limits<int>::max();
  // Of the fastest that fits with room to spare.
  double safe_seconds_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_CANDIDATES_H_
