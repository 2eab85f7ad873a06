#include "ir/layout/transfer.h"

#include <algorithm>

#include "gtest/gtest.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"

namespace apcc {
namespace {

// The global elements in the rank's wire buffer.
std::vector<int64_t> Wire(const Sharding& own, const Sharding& other, int64_t rank) {
  const std::vector<int64_t> shard = HeldBy(own, rank);
  std::vector<int64_t> wire;
  for (const Block& block : Blocks(own, other, rank)) {
    for (int64_t i : Positions(block.region, own.LocalShape(own.mesh.CoordinatesOf(rank)))) {
      wire.push_back(shard[i]);
    }
  }
  return wire;
}

void ExpectExchangeDelivers(const Sharding& from, const Sharding& to) {
  size_t sent = 0;
  size_t received = 0;
  for (int64_t rank : from.mesh.ranks()) sent += ExchangeSends(from, to, rank).size();
  for (int64_t rank : to.mesh.ranks()) {
    std::vector<int64_t> arrived;
    for (const Message& receive : ExchangeReceives(from, to, rank)) {
      const std::vector<Message> sends = ExchangeSends(from, to, receive.peer);
      const auto send = std::ranges::find(sends, rank, &Message::peer);
      ASSERT_NE(send, sends.end());
      const std::vector<int64_t> wire = Wire(from, to, receive.peer);
      arrived.insert(arrived.end(), &wire[send->offset], &wire[send->offset] + send->count);
      ++received;
    }
    ASSERT_EQ(arrived, Wire(to, from, rank));
    if (BlocksAreInOrder(to, from)) ASSERT_EQ(arrived, HeldBy(to, rank));
    std::ranges::sort(arrived);
    ASSERT_EQ(arrived, HeldBy(to, rank));
  }
  EXPECT_EQ(sent, received);
}

TEST(TransferTest, AnExchangeBringsEachRankItsShard) {
  std::mt19937 random(3);
  const std::vector<Mesh> meshes = {*Mesh::Create("m", {{"a", 2}, {"b", 4}}),
                                    *Mesh::Create("n", {{"a", 2}, {"c", 3}}, {9, 8, 7, 6, 0, 5})};
  for (int trial = 0; trial < 600; ++trial) {
    const Shape shape = {1 + Below(random, 12), 1 + Below(random, 12)};
    const Sharding from = RandomSharding(random, meshes[Below(random, 2)], shape);
    const Sharding to = RandomSharding(random, meshes[Below(random, 2)], shape);
    SCOPED_TRACE(FormatSharding(from) + " to " + FormatSharding(to));
    ExpectExchangeDelivers(from, to);
  }
}

TEST(TransferTest, OnlyAnInnerDimensionNeedsAConcat) {
  const Mesh mesh = *Mesh::Create("m", {{"a", 2}});
  const Sharding whole = *ParseSharding(mesh, "[4, 4]");
  EXPECT_TRUE(BlocksAreInOrder(whole, *ParseSharding(mesh, "[4{a}, 4]")));
  EXPECT_FALSE(BlocksAreInOrder(whole, *ParseSharding(mesh, "[4, 4{a}]")));
}

}  // namespace
}  // namespace apcc
