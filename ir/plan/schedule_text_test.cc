#include "ir/plan/schedule_text.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/folded_calls.h"

namespace apcc::plan {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

// Stage k of n has the meshes k, k + n...
proto::Plan WithRows(const std::vector<std::string>& rows, int virtual_stages = 1) {
  proto::Plan plan;
  const int stages = static_cast<int>(rows.size());
  for (int k = 0; k < stages; ++k) {
    proto::Stage& stage = *plan.add_stages();
    for (int lap = 0; lap < virtual_stages; ++lap) {
      stage.add_meshes(k + lap * stages);
      for (const auto kind : {proto::Section::FORWARD, proto::Section::BACKWARD,
                              proto::Section::WEIGHT_GRADIENT, proto::Section::TRANSFER}) {
        proto::Section& section = *stage.add_sections();
        section.set_kind(kind);
        section.set_mesh(k + lap * stages);
      }
    }
    for (const std::string_view word : absl::StrSplit(rows[k], ' ', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> numbers = absl::StrSplit(word.substr(1), '.');
      proto::Call& call = *stage.add_schedule();
      call.set_section(4 * std::stoi("0" + numbers.second) + std::string("FBWT").find(word[0]));
      call.set_microbatch(std::stoi(numbers.first));
    }
  }
  return plan;
}

TEST(ScheduleTextTest, DrawsIdleTurnsAndNoTransfers) {
  EXPECT_THAT(ScheduleText(WithRows({"F0 T0 F1 B0 F2 B1 B2", "T0 F0 B0 F1 B1 W0 F2 B2 W1 W2"})),
              EndsWith("  stage 0  F0 F1 .  B0 F2 B1 .  .  B2\n"
                       "  stage 1  .  F0 B0 F1 B1 W0 F2 B2 W1 W2\n"));
}

TEST(ScheduleTextTest, NumbersVirtualStages) {
  EXPECT_THAT(ScheduleText(WithRows({"F0.0 F1.0 F0.1 F1.1", "F0.0 F0.1 F1.0 F1.1"}, 2)),
              EndsWith("  stage 0  F0.0 F1.0 F0.1 .    .    F1.1\n"
                       "  stage 1  .    F0.0 .    F0.1 F1.0 .    F1.1\n"));
}

TEST(ScheduleTextTest, DrawsRowsThatFormNoChain) {
  EXPECT_THAT(ScheduleText(WithRows({"F0 B0 F1 B1", "F1 F0 B0 B1"})), HasSubstr("F1 F0 B0"));
}

TEST(ScheduleTextTest, ALargePipelineTakesAShortLineForEachStage) {
  std::vector<std::string> rows(64);
  for (int k = 0; k < 64; ++k) {
    for (int turn = 0; turn < 512 + 63 - k; ++turn) {
      if (turn < 512) absl::StrAppend(&rows[k], " F", turn);
      if (turn >= 63 - k) absl::StrAppend(&rows[k], " B", turn - 63 + k);
    }
  }
  const std::string text = ScheduleText(WithRows(rows));
  EXPECT_THAT(text, HasSubstr("  stage 0   64x(F0) 448x(B0 F64) 64x(B448)\n"));
  EXPECT_THAT(text, EndsWith("  stage 63  512x(F0 B0)\n"));
  EXPECT_LT(text.size(), 64 * 50);
}

TEST(FoldedCallsTest, FoldsLoopsInLoops) {
  std::vector<CallName> calls = {{"prologue"}};
  for (int group = 0; group < 3; ++group) {
    for (const char* lap : {".0", ".1"}) {
      for (int i = 0; i < 4; ++i) calls.push_back({"F", 4 * group + i, lap});
    }
  }
  calls.push_back({"update"});
  EXPECT_EQ(FoldedCalls(calls, ", "), "prologue, 3x(4x(F0.0), 4x(F0.1))+4, update");
}

}  // namespace
}  // namespace apcc::plan
