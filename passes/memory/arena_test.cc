#include "passes/memory/arena.h"

#include <random>

#include "gtest/gtest.h"

namespace apcc {
namespace {

TEST(ArenaTest, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(10);
  for (int i = 0; i < 10; ++i) chain[i] = {i, i + 1, 1024};
  EXPECT_EQ(PackArena(chain).bytes, 2048);
}

TEST(ArenaTest, NeighbouringGapsJoin) {
  EXPECT_EQ(PackArena({{0, 0, 512}, {0, 1, 512}, {0, 0, 512}, {2, 2, 1536}}).bytes, 1536);
}

TEST(ArenaTest, SmallBuffersSplitNoGapOfALargeOne) {
  constexpr int64_t kLarge = 1 << 20;
  // Whichever way time runs, a small buffer is born in the gap that a large one needs next.
  const ArenaLayout layout = PackArena(
      {{0, 1, kLarge}, {1, 5, kLarge}, {2, 4, 256}, {3, 3, kLarge}, {5, 6, kLarge}, {0, 7, 512}});
  EXPECT_EQ(layout.bytes, 512 + 2 * kLarge + 256);
  EXPECT_EQ(layout.offsets.back(), 0);
}

TEST(ArenaTest, AGapMayWaitForALargerBuffer) {
  // In order of birth, the second lands above the first, and the third above both.
  EXPECT_EQ(PackArena({{0, 1, 1024}, {1, 2, 512}, {2, 3, 2048}}).bytes, 2560);
}

TEST(ArenaTest, BuffersInUseTogetherNeverOverlap) {
  std::mt19937 random(5);
  std::vector<Lifetime> buffers(400);
  for (Lifetime& buffer : buffers) {
    buffer.first = static_cast<int>(random() % 100);
    buffer.last = buffer.first + static_cast<int>(random() % 20);
    buffer.bytes = static_cast<int64_t>(1 + random() % 5000);
  }
  const ArenaLayout layout = PackArena(buffers);
  for (size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_EQ(layout.offsets[i] % kArenaAlignment, 0);
    EXPECT_LE(layout.offsets[i] + buffers[i].bytes, layout.bytes);
    for (size_t j = 0; j < i; ++j) {
      EXPECT_TRUE(buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first ||
                  layout.offsets[i] + buffers[i].bytes <= layout.offsets[j] ||
                  layout.offsets[j] + buffers[j].bytes <= layout.offsets[i]);
    }
  }
}

}  // namespace
}  // namespace apcc
