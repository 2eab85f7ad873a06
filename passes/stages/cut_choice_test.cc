#include "passes/stages/cut_choice.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc::stages {
namespace {

using ::testing::ElementsAre;

Chain TwelveLayers(int64_t time, int64_t kept_bytes) {
  return {std::vector<Layer>(12, {.time = time, .kept_bytes = kept_bytes})};
}

// The first of two stages holds two micro-batches. Equal stages need 120 bytes, and 4 and 8 layers
// the least, which is 80.
CutChoice Choose(int64_t memory_bytes, const std::vector<Chain>& more = {}) {
  std::vector<Chain> chains = {TwelveLayers(100, 10)};
  chains.insert(chains.end(), more.begin(), more.end());
  return ChooseCuts(chains, {.count = 2, .memory_bytes = memory_bytes, .in_flight = {2, 1}})
      .value_or(CutChoice{});
}

TEST(CutChoiceTest, WithoutRecomputationTheCutMoves) {
  EXPECT_THAT(Choose(120).bounds, ElementsAre(0, 6, 12));
  const CutChoice tight = Choose(80);
  EXPECT_THAT(tight.bounds, ElementsAre(0, 4, 12));
  EXPECT_EQ(tight.least_peak_bytes, 80);
  EXPECT_DOUBLE_EQ(tight.unevenness, 8.0 / 6);
}

TEST(CutChoiceTest, IfNothingFitsTheSmallestIsTaken) {
  EXPECT_THAT(Choose(50).bounds, ElementsAre(0, 4, 12));
}

TEST(CutChoiceTest, RecomputationIsTakenOnlyWhereItBeatsUnevenStages) {
  // Equal stages must save 40 of 108 bytes. Uneven ones take 800.
  EXPECT_THAT(Choose(80, {TwelveLayers(130, 1)}).bounds, ElementsAre(0, 6, 12));  // 667
  EXPECT_THAT(Choose(80, {TwelveLayers(400, 1)}).bounds, ElementsAre(0, 4, 12));  // 1267
}

}  // namespace
}  // namespace apcc::stages
