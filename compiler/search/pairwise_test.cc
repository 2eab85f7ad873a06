#include "compiler/search/pairwise.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>

#include "gtest/gtest.h"

namespace apcc::search {
namespace {

// Sparse ones are all eliminated, and dense ones go to HiGHS.
TEST(PairwiseTest, FindsTheLeastOfAllCombinations) {
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    auto cost = [&] { return static_cast<double>(random() % 1000) * 1e-9; };
    PairwiseProblem problem;
    std::vector<std::vector<double>> singles(7);
    int combinations = 1;
    for (std::vector<double>& costs : singles) {
      costs.resize(1 + random() % 4);
      std::ranges::generate(costs, cost);
      problem.AddVariable(costs);
      combinations *= static_cast<int>(costs.size());
    }
    std::vector<std::tuple<int, int, std::vector<double>>> pairs(seed);
    for (auto& [a, b, table] : pairs) {
      a = static_cast<int>(random() % 7);
      b = static_cast<int>(random() % 7);
      table.resize(16);
      std::ranges::generate(table, cost);
      problem.AddCosts(a, b, [&](int i, int j) { return table[4 * i + j]; });
    }
    auto total = [&](const std::vector<int>& values) {
      double sum = 0;
      for (size_t v = 0; v < singles.size(); ++v) sum += singles[v][values[v]];
      for (const auto& [a, b, table] : pairs) sum += table[4 * values[a] + values[b]];
      return sum;
    };

    double least = HUGE_VAL;
    for (int combination = 0; combination < combinations; ++combination) {
      std::vector<int> values;
      size_t rest = combination;
      for (const std::vector<double>& costs : singles) {
        values.push_back(static_cast<int>(rest % costs.size()));
        rest /= costs.size();
      }
      least = std::min(least, total(values));
    }
    const absl::StatusOr<std::vector<int>> solved = std::move(problem).Solve();
    ASSERT_TRUE(solved.ok()) << solved.status();
    EXPECT_NEAR(total(*solved), least, 1e-10) << "seed " << seed;
  }
}

}  // namespace
}  // namespace apcc::search
