#include "ir/plan/perfetto.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc::plan {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Three forward calls of two matmuls, then an update of one. Each takes a microsecond.
RankTrace Trace(const std::string& name) {
  const Instruction matmul{.operation = MatMul{}, .name = name};
  RankTrace trace{std::make_shared<const RankProgram>(
      RankProgram{.rank = 5,
                  .sections = {{"forward", {matmul, matmul}}, {"update", {matmul}}},
                  .schedule = {{0, 0}, {0, 1}, {0, 2}, {1, 0}}})};
  for (int i = 0; i < 7; ++i) trace.events.push_back({i / 2, i % 2, i * 1e-6, (i + 1) * 1e-6});
  return trace;
}

auto HasMatMulAt(int microsecond) {
  return HasSubstr(R"("cat":"compute","ts":)" + std::to_string(microsecond) + R"(,"dur":1,)");
}

TEST(PerfettoTest, HasASliceForEachCallAndInstruction) {
  const PerfettoFile file = ToPerfetto({Trace("fc")}, {.measured = true, .max_slices = 4 + 7});
  EXPECT_THAT(file.json,
              HasSubstr(R"({"ph":"X","name":"forward","pid":5,"tid":1,"cat":"call","ts":2,"dur":2,)"
                        R"("args":{"microbatch":1}})"));
  for (int i = 0; i < 7; ++i) EXPECT_THAT(file.json, HasMatMulAt(i));
  EXPECT_THAT(file.json, HasSubstr(R"("otherData":{"source":"measured","omissions":[]})"));
}

TEST(PerfettoTest, KeepsTheFirstCallOfEachSectionAndSaysWhatIsLeftOut) {
  const PerfettoFile file = ToPerfetto({Trace("fc"), Trace("fc")}, {.max_slices = 2 * (4 + 5)});
  for (const int kept : {0, 1, 2, 3, 6}) EXPECT_THAT(file.json, HasMatMulAt(kept));
  for (const int dropped : {4, 5}) EXPECT_THAT(file.json, Not(HasMatMulAt(dropped)));
  ASSERT_THAT(file.omissions, ElementsAre(HasSubstr("leaves out 4 of 14 instructions")));
  EXPECT_THAT(file.json, HasSubstr(file.omissions[0]));
}

TEST(PerfettoTest, EscapesNames) {
  EXPECT_THAT(ToPerfetto({Trace("</a>\"\\\n\xff é")}, {}).json,
              HasSubstr(R"("name":"matmul \u003c/a\u003e\"\\\\x0a\\xff é")"));
}

}  // namespace
}  // namespace apcc::plan
