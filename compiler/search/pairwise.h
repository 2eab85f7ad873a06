// Picks one value for each variable, where costs lie on single variables and on pairs.
#ifndef APCC_COMPILER_SEARCH_PAIRWISE_H_
#define APCC_COMPILER_SEARCH_PAIRWISE_H_

#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace apcc::search {

// Costs are finite.
class PairwiseProblem {
 public:
  // `costs` has one for each of the variable's values, and at least one.
  int AddVariable(std::vector<double> costs);
  // Adds to what the pair costs already. The two may be the same variable.
  void AddCosts(int a, int b, absl::FunctionRef<double(int of_a, int of_b)> cost);

  // The cheapest values. A variable with at most two neighbours is eliminated exactly, which leaves
  // little of a model's graph. That rest is an integer program for HiGHS.
  absl::StatusOr<std::vector<int>> Solve() &&;

 private:
  // A variable's best value, row-major by the values of its neighbours.
  struct Eliminated {
    int variable = 0;
    std::vector<int> neighbours;
    std::vector<int> best;
  };

  int Size(int variable) const { return static_cast<int>(costs_[variable].size()); }
  Eliminated Eliminate(int variable);
  absl::Status SolveRest(const std::vector<int>& rest, std::vector<int>& values) const;

  std::vector<std::vector<double>> costs_;
  // For each variable and neighbour, row-major by their values. Both hold the table.
  std::vector<std::map<int, std::vector<double>>> tables_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_PAIRWISE_H_
