#include "compiler/search/pairwise.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "compiler/search/integer_program.h"

namespace apcc::search {
namespace {

// The solver's tolerances are absolute, so costs are scaled until a plain solution costs this.
constexpr double kPlainCost = 1e6;

}  // namespace

int PairwiseProblem::AddVariable(std::vector<double> costs) {
  costs_.push_back(std::move(costs));
  tables_.emplace_back();
  return static_cast<int>(costs_.size()) - 1;
}

void PairwiseProblem::AddCosts(int a, int b, absl::FunctionRef<double(int, int)> cost) {
  if (a == b) {
    for (int i = 0; i < Size(a); ++i) costs_[a][i] += cost(i, i);
    return;
  }
  std::vector<double>& by_a = tables_[a][b];
  std::vector<double>& by_b = tables_[b][a];
  by_a.resize(costs_[a].size() * costs_[b].size());
  by_b.resize(by_a.size());
  for (int i = 0; i < Size(a); ++i) {
    for (int j = 0; j < Size(b); ++j) by_b[j * Size(a) + i] = by_a[i * Size(b) + j] += cost(i, j);
  }
}

PairwiseProblem::Eliminated PairwiseProblem::Eliminate(int variable) {
  const std::map<int, std::vector<double>> tables = std::exchange(tables_[variable], {});
  Eliminated gone{variable};
  int combinations = 1;
  for (const auto& [neighbour, table] : tables) {
    tables_[neighbour].erase(variable);
    gone.neighbours.push_back(neighbour);
    combinations *= Size(neighbour);
  }
  std::vector<double> least;
  for (int combination = 0; combination < combinations; ++combination) {
    std::vector<double> totals = costs_[variable];
    int inner = combinations;
    for (const auto& [neighbour, table] : tables) {
      inner /= Size(neighbour);
      const int value = combination / inner % Size(neighbour);
      for (int i = 0; i < Size(variable); ++i) totals[i] += table[i * Size(neighbour) + value];
    }
    const auto best = std::ranges::min_element(totals);
    least.push_back(*best);
    gone.best.push_back(static_cast<int>(best - totals.begin()));
  }
  if (tables.empty()) return gone;
  const int last = gone.neighbours.back();
  const int stride = tables.size() == 2 ? Size(last) : 0;
  AddCosts(gone.neighbours.front(), last, [&](int i, int j) { return least[i * stride + j]; });
  return gone;
}

absl::Status PairwiseProblem::SolveRest(const std::vector<int>& rest,
                                        std::vector<int>& values) const {
  // No cost is below its table's least, so one above a whole solution's need not be told apart.
  double plain = 0;
  for (const int a : rest) {
    plain += costs_[a][0] - std::ranges::min(costs_[a]);
    for (const auto& [b, table] : tables_[a]) plain += table[0] - std::ranges::min(table);
  }
  if (plain == 0) return absl::OkStatus();
  IntegerProgram program;
  auto add_columns = [&](const std::vector<double>& costs, bool is_integer) {
    const double least = std::ranges::min(costs);
    int last = 0;
    for (const double cost : costs) {
      last = program.AddColumn(kPlainCost * std::min((cost - least) / plain, 2.0), is_integer);
    }
    return last + 1 - static_cast<int>(costs.size());
  };
  std::vector<int> first(costs_.size());
  for (const int a : rest) {
    first[a] = add_columns(costs_[a], /*is_integer=*/true);
    program.BeginRow(1);
    for (int i = 0; i < Size(a); ++i) program.AddTerm(first[a] + i, 1);
  }
  // A column for each pair of values. Those with one variable's value add up to that value's.
  auto tie = [&](int variable, int pairs, int stride, int others, int others_stride) {
    for (int i = 0; i < Size(variable); ++i) {
      program.BeginRow(0);
      program.AddTerm(first[variable] + i, -1);
      for (int j = 0; j < others; ++j) program.AddTerm(pairs + i * stride + j * others_stride, 1);
    }
  };
  for (const int a : rest) {
    for (const auto& [b, table] : tables_[a]) {
      if (b < a) continue;
      const int pairs = add_columns(table, /*is_integer=*/false);
      tie(a, pairs, Size(b), Size(b), 1);
      tie(b, pairs, 1, Size(a), Size(b));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<double> solution, program.Solve());
  for (const int a : rest) {
    const auto begin = solution.begin() + first[a];
    values[a] = static_cast<int>(std::max_element(begin, begin + Size(a)) - begin);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> PairwiseProblem::Solve() && {
  std::vector<int> rest;
  for (int a = 0; a < std::ssize(costs_); ++a) {
    rest.push_back(a);
    // Without a choice, it ties its neighbours to nothing.
    if (Size(a) > 1) continue;
    for (const auto& [b, table] : std::exchange(tables_[a], {})) {
      tables_[b].erase(a);
      AddCosts(b, b, [&](int value, int) { return table[value]; });
    }
  }
  std::vector<Eliminated> eliminated;
  auto eliminates = [&](int a) {
    if (tables_[a].size() > 2) return false;
    eliminated.push_back(Eliminate(a));
    return true;
  };
  while (std::erase_if(rest, eliminates) > 0) {
  }

  std::vector<int> values(costs_.size());
  ABSL_RETURN_IF_ERROR(SolveRest(rest, values));
  std::ranges::reverse(eliminated);
  for (const auto& gone : eliminated) {
    int combination = 0;
    for (const int b : gone.neighbours) combination = combination * Size(b) + values[b];
    values[gone.variable] = gone.best[combination];
  }
  return values;
}

}  // namespace apcc::search
