#include "passes/memory/arena.h"

#include <algorithm>
#include <array>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <map>
#include <queue>
#include <set>
#include <utility>

#include "passes/memory/skyline.h"

namespace apcc {
namespace {

// A buffer is small if the largest that comes and goes is this many times its size.
constexpr int64_t kSmallRatio = 16;
// A packing is tight if the live bytes are this many times its gaps.
constexpr int64_t kTightRatio = 200;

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

// No packing is smaller.
int64_t MostLiveBytes(absl::Span<const Lifetime> buffers) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (const Lifetime& buffer : buffers) {
    changes.emplace_back(buffer.first, AlignedBytes(buffer));
    changes.emplace_back(int64_t{buffer.last} + 1, -AlignedBytes(buffer));
  }
  std::ranges::sort(changes);
  int64_t live = 0;
  int64_t most = 0;
  for (const auto& [time, bytes] : changes) most = std::max(most, live += bytes);
  return most;
}

// Best fit in order of birth. Gives the chosen buffers offsets from `base` on, and returns the end.
int64_t Place(absl::Span<const Lifetime> buffers, std::vector<size_t> chosen, int64_t base,
              std::vector<int64_t>& offsets) {
  // Among buffers born together the longest-lived go lowest, so that gaps open at the top.
  std::ranges::stable_sort(chosen, {},
                           [&](size_t i) { return std::pair(buffers[i].first, -buffers[i].last); });
  FreeList gaps;
  using Death = std::pair<int, size_t>;
  std::priority_queue<Death, std::vector<Death>, std::greater<>> live;
  for (size_t i : chosen) {
    for (; !live.empty() && live.top().first < buffers[i].first; live.pop()) {
      const size_t dead = live.top().second;
      gaps.Release(offsets[dead] - base, AlignedBytes(buffers[dead]));
    }
    offsets[i] = base + gaps.Take(AlignedBytes(buffers[i]));
    live.emplace(buffers[i].last, i);
  }
  return base + gaps.end();
}

// Packs each zone by itself, above the one before.
ArenaLayout Stack(absl::Span<const Lifetime> buffers,
                  std::initializer_list<std::vector<size_t>> zones) {
  ArenaLayout layout{std::vector<int64_t>(buffers.size())};
  for (const std::vector<size_t>& zone : zones) {
    layout.bytes = Place(buffers, zone, layout.bytes, layout.offsets);
  }
  return layout;
}

}  // namespace

ArenaLayout PackArena(absl::Span<const Lifetime> buffers) {
  Lifetime span = buffers.empty() ? Lifetime{} : buffers.front();
  std::vector<Lifetime> backwards;
  backwards.reserve(buffers.size());
  for (const Lifetime& buffer : buffers) {
    span = {std::min(span.first, buffer.first), std::max(span.last, buffer.last)};
    backwards.push_back({-buffer.last, -buffer.first, buffer.bytes});
  }
  std::vector<size_t> lasting;
  std::vector<size_t> passing;
  int64_t largest = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    const bool lasts = buffers[i].first == span.first && buffers[i].last == span.last;
    (lasts ? lasting : passing).push_back(i);
    if (!lasts) largest = std::max(largest, buffers[i].bytes);
  }
  std::vector<size_t> large;
  std::vector<size_t> small;
  for (size_t i : passing) (buffers[i].bytes > largest / kSmallRatio ? large : small).push_back(i);

  // Each of these is the best for some models. In the second, a small buffer that lives long cannot
  // split the gap that a large one needs next.
  std::array layouts = {Stack(buffers, {lasting, passing}), Stack(buffers, {lasting, large, small}),
                        Stack(backwards, {lasting, passing})};
  ArenaLayout best = std::move(*std::ranges::min_element(layouts, {}, &ArenaLayout::bytes));
  const int64_t least = MostLiveBytes(buffers);
  if (best.bytes - least <= least / kTightRatio) return best;
  ArenaLayout layered = Stack(buffers, {lasting});
  layered.bytes = PlaceOnSkyline(buffers, passing, layered.bytes, layered.offsets);
  return layered.bytes < best.bytes ? layered : best;
}

}  // namespace apcc
