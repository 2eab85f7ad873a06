#include "compiler/search/integer_program.h"

#include "gtest/gtest.h"

namespace apcc::search {
namespace {

// Each side of a triangle takes one of its corners, or else pays 10. Half of every corner would do
// for 3, but whole corners leave a side out, and the cheapest of them makes that 11.
TEST(IntegerProgramTest, AFractionalRelaxationIsNotTheAnswer) {
  IntegerProgram program;
  for (const double cost : {3, 1, 2}) program.AddColumn(cost, /*is_integer=*/true);
  for (int side = 0; side < 3; ++side) {
    program.BeginRow(1);
    program.AddTerm(side, 1);
    program.AddTerm((side + 1) % 3, 1);
    program.AddTerm(program.AddColumn(10, /*is_integer=*/false), 1);
  }
  const absl::StatusOr<std::vector<double>> solution = program.Solve();
  ASSERT_TRUE(solution.ok()) << solution.status();
  for (int corner = 0; corner < 3; ++corner) {
    EXPECT_NEAR((*solution)[corner], corner == 1 ? 1 : 0, 1e-6) << corner;
  }
}

}  // namespace
}  // namespace apcc::search
