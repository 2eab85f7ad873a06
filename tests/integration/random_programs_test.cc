// Whatever the annotations, a plan computes what the one-device program computes.
// APCC_SEEDS=FIRST:END runs other seeds than the usual few hundred.
#include <cstdlib>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "gtest/gtest.h"
#include "ir/plan/verifier.h"
#include "tests/integration/harness.h"
#include "tests/integration/random_case.h"

namespace apcc {
namespace {

auto Seeds() {
  const char* text = std::getenv("APCC_SEEDS");
  const std::vector<std::string_view> ends = absl::StrSplit(text != nullptr ? text : "0:400", ':');
  uint32_t first = 0;
  uint32_t end = 0;
  CHECK(ends.size() == 2 && absl::SimpleAtoi(ends[0], &first) && absl::SimpleAtoi(ends[1], &end));
  return ::testing::Range(first, end);
}

class RandomProgramTest : public ::testing::TestWithParam<uint32_t> {};

TEST_P(RandomProgramTest, MatchesTheOracle) {
  const auto [program, job] = MakeRandomCase(GetParam());
  SCOPED_TRACE(program.ShortDebugString() + "\n" + job.ShortDebugString());
  const absl::StatusOr<plan::Plan> plan = Compile(program, job);
  ASSERT_TRUE(plan.ok()) << plan.status();
  const absl::StatusOr<CheckReport> report = CheckPlan(program, job, *plan, {.steps = 2});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_TRUE(report->status().ok()) << report->status();

  // Visiting one rank of each class must lose nothing.
  EXPECT_TRUE(plan::Verify(*plan, {.every_rank = true}).ok());
  const Estimate by_class = MustEstimate(*plan);
  const Estimate by_rank = MustEstimate(*plan, {.every_rank = true});
  EXPECT_DOUBLE_EQ(by_class.step_seconds, by_rank.step_seconds);
  EXPECT_EQ(by_class.peak_memory_bytes, by_rank.peak_memory_bytes);
  EXPECT_EQ(by_class.collectives, by_rank.collectives);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomProgramTest, Seeds(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace apcc
