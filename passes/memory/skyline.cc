#include "passes/memory/skyline.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace apcc {
namespace {

// Beyond every int, and so beyond every lifetime.
constexpr int64_t kFar = int64_t{1} << 40;

// The buffers that have no place yet, as the leaves of a tree, in order of birth.
class Waiting {
 public:
  Waiting(absl::Span<const Lifetime> buffers, std::vector<size_t> chosen)
      : leaves_(std::bit_ceil(chosen.size())), nodes_(2 * leaves_) {
    std::ranges::stable_sort(chosen, {}, [&](size_t i) { return buffers[i].first; });
    for (size_t k = 0; k < chosen.size(); ++k) {
      const Lifetime& buffer = buffers[chosen[k]];
      nodes_[leaves_ + k] = {
          buffer.first, buffer.last, {int64_t{buffer.last} - buffer.first, buffer.bytes}};
    }
    for (size_t node = leaves_ - 1; node > 0; --node) Summarize(node);
    order_ = std::move(chosen);
  }

  // Removes the longest-lived of those within [begin, end), and of those the largest.
  std::optional<size_t> Take(int64_t begin, int64_t end) {
    size_t best = 0;
    Search(1, begin, end, best);
    if (best == 0) return std::nullopt;
    nodes_[best] = {};
    for (size_t node = best / 2; node > 0; node /= 2) Summarize(node);
    return order_[best - leaves_];
  }

 private:
  struct Node {
    int64_t latest_birth = -kFar;
    int64_t earliest_death = kFar;
    std::pair<int64_t, int64_t> longest{-1, 0};
  };

  void Summarize(size_t node) {
    const Node& left = nodes_[2 * node];
    const Node& right = nodes_[2 * node + 1];
    nodes_[node] = {std::max(left.latest_birth, right.latest_birth),
                    std::min(left.earliest_death, right.earliest_death),
                    std::max(left.longest, right.longest)};
  }

  // Node 0 is empty, so any buffer is better.
  void Search(size_t node, int64_t begin, int64_t end, size_t& best) const {
    const Node& all = nodes_[node];
    if (all.latest_birth < begin || all.earliest_death >= end ||
        all.longest <= nodes_[best].longest) {
      return;
    }
    if (node >= leaves_) {
      best = node;
      return;
    }
    const size_t first =
        2 * node + (nodes_[2 * node].longest < nodes_[2 * node + 1].longest ? 1 : 0);
    Search(first, begin, end, best);
    Search(first ^ 1U, begin, end, best);
  }

  size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<size_t> order_;
};

// How high the arena is filled at each time. Neighbouring stretches differ.
class Skyline {
 public:
  struct Stretch {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t height = 0;
  };

  explicit Skyline(int64_t base) {
    Set(-kFar, base);
    heights_[kFar] = kWall;
    heights_[-kFar - 1] = kWall;
  }

  Stretch Lowest() const {
    const auto [height, begin] = *by_height_.begin();
    return {begin, heights_.upper_bound(begin)->first, height};
  }

  // [begin, end) must lie within `stretch`.
  void Raise(const Stretch& stretch, int64_t begin, int64_t end, int64_t height) {
    if (end < stretch.end) Set(end, stretch.height);
    Set(begin, height);
    if (heights_.at(end) == height) Erase(end);
    if (std::prev(heights_.find(begin))->second == height) Erase(begin);
  }

  // Gives the stretch up, as far as its lower neighbour.
  void Fill(const Stretch& stretch) {
    Raise(stretch, stretch.begin, stretch.end,
          std::min(std::prev(heights_.find(stretch.begin))->second, heights_.at(stretch.end)));
  }

 private:
  static constexpr int64_t kWall = std::numeric_limits<int64_t>::max();

  void Set(int64_t begin, int64_t height) {
    if (heights_.contains(begin)) Erase(begin);
    heights_[begin] = height;
    by_height_.emplace(height, begin);
  }

  void Erase(int64_t begin) { by_height_.erase({heights_.extract(begin).mapped(), begin}); }

  // By the time at which a stretch begins.
  std::map<int64_t, int64_t> heights_;
  std::set<std::pair<int64_t, int64_t>> by_height_;
};

}  // namespace

int64_t PlaceOnSkyline(absl::Span<const Lifetime> buffers, std::vector<size_t> chosen, int64_t base,
                       std::vector<int64_t>& offsets) {
  // One that nothing uses may lie anywhere within the arena.
  int64_t end = base;
  for (const size_t i : chosen) {
    offsets[i] = base;
    end = std::max(end, base + AlignedBytes(buffers[i]));
  }
  std::erase_if(chosen, [&](size_t i) { return buffers[i].first > buffers[i].last; });
  size_t left = chosen.size();
  Waiting waiting(buffers, std::move(chosen));
  Skyline skyline(base);
  while (left > 0) {
    const Skyline::Stretch lowest = skyline.Lowest();
    const std::optional<size_t> next = waiting.Take(lowest.begin, lowest.end);
    if (!next) {
      skyline.Fill(lowest);
      continue;
    }
    const Lifetime& buffer = buffers[*next];
    const int64_t top = lowest.height + AlignedBytes(buffer);
    offsets[*next] = lowest.height;
    skyline.Raise(lowest, buffer.first, int64_t{buffer.last} + 1, top);
    end = std::max(end, top);
    --left;
  }
  return end;
}

}  // namespace apcc
