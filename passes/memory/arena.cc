#include "passes/memory/arena.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <queue>
#include <set>
#include <utility>

namespace apcc {
namespace {

class FreeList {
 public:
  int64_t end() const { return end_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(offset);
      if (size > bytes) Add(offset + bytes, size - bytes);
      return offset;
    }
    // Nothing fits: grow the arena, starting in the gap at its end if there is one.
    int64_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      Remove(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += Remove(offset + bytes);
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      const auto [start, size] = *std::prev(next);
      if (start + size == offset) {
        bytes += Remove(start);
        offset = start;
      }
    }
    Add(offset, bytes);
  }

 private:
  void Add(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t Remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

int64_t Aligned(int64_t bytes) {
  return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}

}  // namespace

ArenaLayout PackArena(absl::Span<const Lifetime> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  // Among buffers born together the longest-lived go lowest, so that gaps open at the top.
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(buffers[i].first, -buffers[i].last); });

  ArenaLayout layout{std::vector<int64_t>(buffers.size())};
  FreeList gaps;
  using Death = std::pair<int, size_t>;
  std::priority_queue<Death, std::vector<Death>, std::greater<>> live;
  for (size_t i : order) {
    if (buffers[i].bytes == 0) continue;
    for (; !live.empty() && live.top().first < buffers[i].first; live.pop()) {
      const size_t dead = live.top().second;
      gaps.Release(layout.offsets[dead], Aligned(buffers[dead].bytes));
    }
    layout.offsets[i] = gaps.Take(Aligned(buffers[i].bytes));
    live.emplace(buffers[i].last, i);
  }
  layout.bytes = gaps.end();
  return layout;
}

}  // namespace apcc
