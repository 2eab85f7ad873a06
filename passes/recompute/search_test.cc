#include "passes/recompute/search.h"

#include <algorithm>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;

constexpr int kLayers = 96;

// A layer keeps 2 of input, 8 of other activations and `scores`. One segment is held whole.
int64_t Memory(const RecomputeAmount& amount, int64_t scores) {
  const int segments = amount.segments > 0 ? amount.segments : amount.blocks;
  const int longest = segments == 0 ? 0 : (amount.blocks + segments - 1) / segments;
  const int64_t kept = 10 * (kLayers - amount.blocks) +
                       scores * (kLayers - std::max(amount.blocks, amount.attentions));
  return 2 * segments + std::max(kept, (10 + scores) * longest);
}

class SearchTest : public testing::Test {
 protected:
  // With an entry of `scores` for each mesh.
  std::vector<RecomputeChoice> Search(int64_t limit, const std::vector<int64_t>& scores) {
    RecomputeChoice most;
    for (int64_t bytes : scores) most.push_back({bytes > 0 ? kLayers : 0, kLayers});
    trials_ = 0;
    return *FindLeastRecomputation(most, limit, [&](const RecomputeChoice& choice) {
      ++trials_;
      std::vector<int64_t> bytes(choice.size());
      std::ranges::transform(choice, scores, bytes.begin(), Memory);
      return bytes;
    });
  }

  int trials_ = 0;
};

TEST_F(SearchTest, WhatFitsTakesOneTrial) {
  EXPECT_THAT(Search(1440, {5}), ElementsAre(RecomputeChoice{{}}));
  EXPECT_EQ(trials_, 1);
}

TEST_F(SearchTest, FindsTheFewestBlocksInFewTrials) {
  for (int64_t limit = 202; limit < 960; ++limit) {
    int fewest = 0;
    while (Memory({.blocks = fewest}, 0) > limit) ++fewest;
    EXPECT_THAT(Search(limit, {0}), ElementsAre(RecomputeChoice{{.blocks = fewest}}));
    EXPECT_LE(trials_, 6) << limit;
  }
}

TEST_F(SearchTest, OffersScoresBesideBlocks) {
  // Of 1440, a block saves 13 and an attention 5.
  EXPECT_THAT(Search(1310, {5}),
              ElementsAre(RecomputeChoice{{.blocks = 10}}, RecomputeChoice{{.attentions = 26}}));
}

TEST_F(SearchTest, MergesNoMoreThanItMust) {
  // 31 inputs and three layers are 92. Another three layers would be too much.
  EXPECT_THAT(Search(100, {0}), ElementsAre(RecomputeChoice{{0, 93, 31}}));
}

TEST_F(SearchTest, GivesTheSmallestIfNothingFits) {
  EXPECT_THAT(Search(1, {0}), ElementsAre(RecomputeChoice{{0, kLayers, 24}}));
}

TEST_F(SearchTest, EachMeshGetsItsOwnAmount) {
  EXPECT_EQ(Search(1310, {0, 5, 10}).front(),
            (RecomputeChoice{{}, {.blocks = 10}, {.blocks = 34}}));
}

}  // namespace
}  // namespace apcc
