#include "ir/layout/transfer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/layout/axis_sets.h"

namespace apcc {
namespace {

// The first block that belongs to `shard` or to a later one.
auto FindBlock(const std::vector<Block>& blocks, int64_t shard) {
  return std::ranges::lower_bound(blocks, shard, {}, &Block::shard);
}

// The place in `from` whose replica serves `receiver`: its own place, or the corresponding one.
Coordinates HomeOf(const Mesh& from, const Mesh& to, int64_t receiver) {
  const std::optional<int64_t> own = from.PositionOf(receiver);
  return from.CoordinatesAt(own ? *own
                                : to.PositionOf(receiver).value_or(0) * from.size() / to.size());
}

// Whether the shards of `fine` along `extra` are consecutive stretches of their union: the extra
// axes must end the list of one factor, outside which every rank holds a single item.
bool CutsOutermost(const Sharding& fine, const Axes& extra) {
  for (const DimLayout& dim : fine.dims) {
    for (const Factor& factor : dim.factors()) {
      if (AnyOverlap(factor.axes, extra)) {
        return factor.axes.size() >= extra.size() &&
               std::equal(extra.rbegin(), extra.rend(), factor.axes.rbegin());
      }
      if (factor.LargestChunk() > 1) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<Block> Blocks(const Sharding& own, const Sharding& other, int64_t rank) {
  const Coordinates at = own.mesh.CoordinatesOf(rank);
  const Region shard = ShardRegion(own, at);
  const Axes axes = other.SplitAxes();
  // Along a dimension that both cut alike, only one of the many shards can meet this.
  Axes alike;
  Axes open;
  for (size_t d = 0; d < other.dims.size(); ++d) {
    Axes& list = own.dims[d] == other.dims[d] ? alike : open;
    for (const AxisRef& ref : other.dims[d].axes()) list.push_back(ref);
  }
  const Coordinates first =
      MovedAlong(Coordinates(other.mesh.axes().size()), alike, IndexAlong(at, alike));
  std::vector<Block> blocks;
  int64_t offset = 0;
  for (int64_t i = 0; i < GroupSize(open); ++i) {
    const Coordinates place = MovedAlong(first, open, i);
    Region overlap = LocalOverlap(shard, ShardRegion(other, place));
    const int64_t count = RegionElements(overlap);
    if (count > 0) blocks.push_back({IndexAlong(place, axes), std::move(overlap), offset, count});
    offset += count;
  }
  return blocks;
}

bool BlocksAreInOrder(const Sharding& own, const Sharding& other) {
  const Axes own_axes = own.SplitAxes();
  const Axes other_axes = other.SplitAxes();
  if (other_axes.empty() || own.dims == other.dims) return true;
  // Axes of two meshes compare by number and size, which is all that a shard's shape depends on.
  const std::optional<Sharding> own_gathered = own.Without(AxesNotIn(own_axes, other_axes));
  if (own_gathered && own_gathered->dims == other.dims) return true;  // A single block.
  const Axes extra = AxesNotIn(other_axes, own_axes);
  const std::optional<Sharding> other_gathered = other.Without(extra);
  return other_gathered && other_gathered->dims == own.dims && CutsOutermost(other, extra);
}

std::vector<Message> GroupMessages(const Sharding& own, const Sharding& other, int64_t rank,
                                   absl::Span<const int64_t> group) {
  const std::vector<Block> blocks = Blocks(own, other, rank);
  const int64_t total = blocks.empty() ? 0 : blocks.back().offset + blocks.back().count;
  const Axes axes = other.SplitAxes();
  std::vector<Message> messages;
  for (int64_t peer : group) {
    const int64_t shard = IndexAlong(other.mesh.CoordinatesOf(peer), axes);
    const auto block = FindBlock(blocks, shard);
    if (block == blocks.end()) {
      messages.push_back({peer, total, 0});
    } else {
      messages.push_back({peer, block->offset, block->shard == shard ? block->count : 0});
    }
  }
  return messages;
}

std::vector<Message> ExchangeSends(const Sharding& from, const Sharding& to, int64_t rank) {
  if (!from.mesh.Contains(rank)) return {};
  const Axes replicated = from.ReplicatedAxes();
  const int64_t replica = IndexAlong(from.mesh.CoordinatesOf(rank), replicated);
  const Axes split = to.SplitAxes();
  const Axes copies = to.mesh.OtherAxes(split);
  const Coordinates origin(to.mesh.axes().size());
  std::vector<Message> messages;
  for (const Block& block : Blocks(from, to, rank)) {
    const int64_t first = to.mesh.RankAt(MovedAlong(origin, split, block.shard));
    for (int64_t receiver : to.mesh.Group(first, copies)) {
      if (IndexAlong(HomeOf(from.mesh, to.mesh, receiver), replicated) != replica) continue;
      messages.push_back({receiver, block.offset, block.count});
    }
  }
  std::ranges::sort(messages, {},
                    [&](const Message& message) { return to.mesh.PositionOf(message.peer); });
  return messages;
}

std::vector<Message> ExchangeReceives(const Sharding& from, const Sharding& to, int64_t rank) {
  if (!to.mesh.Contains(rank)) return {};
  const Coordinates home = HomeOf(from.mesh, to.mesh, rank);
  const Axes split = from.SplitAxes();
  std::vector<Message> messages;
  for (const Block& block : Blocks(to, from, rank)) {
    messages.push_back(
        {from.mesh.RankAt(MovedAlong(home, split, block.shard)), block.offset, block.count});
  }
  return messages;
}

}  // namespace apcc
