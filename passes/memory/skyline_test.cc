#include "passes/memory/skyline.h"

#include <numeric>
#include <random>

#include "gtest/gtest.h"

namespace apcc {
namespace {

ArenaLayout PlaceAll(const std::vector<Lifetime>& buffers, int64_t base) {
  std::vector<size_t> all(buffers.size());
  std::iota(all.begin(), all.end(), 0);
  ArenaLayout layout{std::vector<int64_t>(buffers.size())};
  layout.bytes = PlaceOnSkyline(buffers, all, base, layout.offsets);
  return layout;
}

TEST(SkylineTest, TheLongestLivedLiesLowest) {
  const ArenaLayout layout = PlaceAll({{0, 1, 1024}, {1, 9, 256}, {3, 4, 2048}}, 512);
  EXPECT_EQ(layout.offsets, (std::vector<int64_t>{768, 512, 768}));
  EXPECT_EQ(layout.bytes, 768 + 2048);
}

TEST(SkylineTest, BuffersInUseTogetherNeverOverlap) {
  std::mt19937 random(7);
  std::vector<Lifetime> buffers(300);
  for (Lifetime& buffer : buffers) {
    buffer.first = static_cast<int>(random() % 60);
    buffer.last = buffer.first + static_cast<int>(random() % 30);
    buffer.bytes = static_cast<int64_t>(1 + random() % 2000);
  }
  const ArenaLayout layout = PlaceAll(buffers, 0);
  for (size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_LE(layout.offsets[i] + buffers[i].bytes, layout.bytes);
    for (size_t j = 0; j < i; ++j) {
      const bool meet = buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last;
      const bool overlap = layout.offsets[i] < layout.offsets[j] + buffers[j].bytes &&
                           layout.offsets[j] < layout.offsets[i] + buffers[i].bytes;
      EXPECT_FALSE(meet && overlap) << i << " and " << j;
    }
  }
}

}  // namespace
}  // namespace apcc
