#include "passes/partition/halo.h"

#include <algorithm>
#include <set>

namespace apcc {
namespace {

Run Overlap(Run a, Run b) {
  const int64_t start = std::max(a.start, b.start);
  return {start, std::max<int64_t>(std::min(a.start + a.length, b.start + b.length) - start, 0)};
}

// The distances, wrapping round, at which some rank finds rows that it needs. `held` ascends.
std::set<int64_t> FindShifts(const std::vector<Run>& held, const std::vector<Run>& needed) {
  const int64_t count = std::ssize(held);
  auto end_of = [](Run run) { return run.start + run.length; };
  std::set<int64_t> shifts;
  for (int64_t r = 0; r < count; ++r) {
    int64_t holder = std::ranges::upper_bound(held, needed[r].start, {}, end_of) - held.begin();
    for (; holder < count && held[holder].start < end_of(needed[r]); ++holder) {
      if (holder != r && Overlap(needed[r], held[holder]).length > 0) {
        shifts.insert((holder - r + count) % count);
      }
    }
  }
  return shifts;
}

// Each run's indices, padded to the longest with `padding(its number)`.
template <typename Padding>
std::vector<int64_t> ListPadded(const std::vector<Run>& runs, Padding padding) {
  const int64_t longest = std::ranges::max(runs, {}, &Run::length).length;
  std::vector<int64_t> list;
  for (int64_t r = 0; r < std::ssize(runs); ++r) {
    for (int64_t i = 0; i < longest; ++i) {
      list.push_back(i < runs[r].length ? runs[r].start + i : padding(r));
    }
  }
  return list;
}

}  // namespace

std::optional<Halo> PlanHalo(const WindowAxis& axis, bool writes_image, const Mesh& mesh,
                             const Axes& axes) {
  const int64_t count = GroupSize(axes);
  std::vector<Run> held;
  std::vector<Run> needed;
  for (int64_t r = 0; r < count; ++r) {
    const Coordinates at = MovedAlong(Coordinates(mesh.axes().size()), axes, r);
    const Run image = Factor{axis.image, axes}.Chunk(at);
    const Run windows = Factor{axis.windows, axes}.Chunk(at);
    held.push_back(writes_image ? windows : image);
    needed.push_back(writes_image ? axis.WindowsOver(image) : axis.ImageUnder(windows));
  }
  auto any_row = [](int64_t) { return int64_t{0}; };
  Halo halo{ListPadded(needed, any_row)};
  const int64_t length = std::ssize(halo.rows) / count;
  for (const int64_t shift : FindShifts(held, needed)) {
    std::vector<Run> sent(count);
    std::vector<Run> places(count);
    for (int64_t r = 0; r < count; ++r) {
      const Run rows = sent[(r + shift) % count] = Overlap(needed[r], held[(r + shift) % count]);
      places[r] = {r * length + rows.start - needed[r].start, rows.length};
    }
    halo.shifts.push_back({shift, ListPadded(sent, any_row), ListPadded(places, [&](int64_t r) {
                             return (r + 1) % count * length;
                           })});
  }
  return halo.shifts.empty() ? std::nullopt : std::optional(std::move(halo));
}

}  // namespace apcc
