#include "passes/recompute/reset_points.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Bit i of `points` puts one before layer i.
int64_t LargestSegment(const std::vector<int64_t>& activations, unsigned points) {
  int64_t largest = 0;
  int64_t segment = 0;
  for (size_t i = 0; i < activations.size(); ++i) {
    segment = ((points >> i & 1) != 0 ? 0 : segment) + activations[i];
    largest = std::max(largest, segment);
  }
  return largest;
}

TEST(ResetPointsTest, NineLayers) {
  const std::vector<int64_t> activations = {10, 8, 8, 9, 7, 7, 5, 4, 4};
  EXPECT_EQ(PlaceResetPoints(activations, 0).largest_segment, 62);
  EXPECT_THAT(PlaceResetPoints(activations, 0).points, IsEmpty());
  EXPECT_EQ(PlaceResetPoints(activations, 1).largest_segment, 35);
  EXPECT_THAT(PlaceResetPoints(activations, 1).points, ElementsAre(4));
  EXPECT_EQ(PlaceResetPoints(activations, 2).largest_segment, 24);
  EXPECT_EQ(PlaceResetPoints(activations, 9).largest_segment, 10);
}

TEST(ResetPointsTest, EqualsAnExhaustiveSearch) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int64_t> activations(random() % 11);
    for (int64_t& bytes : activations) bytes = static_cast<int64_t>(random() % 30);
    const int count = static_cast<int>(random() % 6);
    int64_t best = std::numeric_limits<int64_t>::max();
    for (unsigned points = 0; points < 1U << activations.size(); ++points) {
      if (std::popcount(points) <= count)
        best = std::min(best, LargestSegment(activations, points));
    }
    const ResetPoints placed = PlaceResetPoints(activations, count);
    unsigned points = 0;
    for (int point : placed.points) points |= 1U << point;
    EXPECT_LE(std::ssize(placed.points), count);
    EXPECT_EQ(placed.largest_segment, best);
    EXPECT_EQ(LargestSegment(activations, points), best);
  }
}

TEST(ResetPointsTest, EqualLayersAreCutAtTheSquareRoot) {
  const std::vector<int64_t> ones(16, 1);
  EXPECT_THAT(PlaceBestResetPoints(ones, ones).points, ElementsAre(4, 8, 12));
}

}  // namespace
}  // namespace apcc
