#include "runtime/cpu/fused/space.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "support/rounding.h"

namespace apcc::cpu {
namespace {

using Dimensions = std::vector<Dimension>;

// Enough to hide the cost of starting a loop, and few enough that several tiles fit in L1.
constexpr int64_t kTileElements = 1024;
// A reduced row up to this long is one tile, so later passes find its values still in registers.
constexpr int64_t kLongestKeptRow = 4096;
// The tile of a transposition is about square, to use whole cache lines on both sides.
constexpr int64_t kTransposedColumns = 32;

Dimensions DimensionsOf(absl::Span<const plan::View> views, size_t begin, size_t end) {
  Dimensions dimensions;
  for (size_t d = begin; d < end; ++d) {
    if (views[0].shape[d] == 1) continue;
    Dimension& dimension = dimensions.emplace_back(Dimension{.size = views[0].shape[d]});
    for (const plan::View& view : views) {
      dimension.strides.push_back(view.strides[d] * ByteWidth(view.type));
    }
  }
  return dimensions;
}

bool CanMerge(const Dimension& outer, const Dimension& inner) {
  return std::ranges::equal(outer.strides, inner.strides, [&](int64_t step, int64_t inner_step) {
    return step == inner_step * inner.size;
  });
}

Dimensions Merged(const Dimensions& dimensions) {
  Dimensions merged;
  for (const Dimension& dimension : dimensions) {
    if (!merged.empty() && CanMerge(merged.back(), dimension)) {
      merged.back() = {merged.back().size * dimension.size, dimension.strides};
    } else {
      merged.push_back(dimension);
    }
  }
  return merged;
}

// Follows the last view that repeats nothing. Outputs come last, and scattered stores cost most.
void SortInMemoryOrder(Dimensions& dimensions, size_t views) {
  for (size_t view = views; view-- > 0;) {
    const auto stride = [view](const Dimension& dimension) { return dimension.strides[view]; };
    if (std::ranges::count(dimensions, 0, stride) > 0) continue;
    std::ranges::stable_sort(dimensions, std::greater<>(), stride);
    return;
  }
}

// If a view is dense along some other dimension than the last, moves that one next to the last.
bool PairTransposedDimensions(Dimensions& dimensions, absl::Span<const plan::View> views) {
  for (size_t view = 0; view < views.size() && dimensions.size() > 1; ++view) {
    const int64_t width = ByteWidth(views[view].type);
    if (dimensions.back().strides[view] <= width) continue;
    const auto dense = std::ranges::find(
        dimensions, width, [view](const Dimension& dimension) { return dimension.strides[view]; });
    if (dense == dimensions.end()) continue;
    std::rotate(dense, dense + 1, dimensions.end() - 1);
    return true;
  }
  return false;
}

Nest NestOf(Dimensions dimensions, size_t views) {
  if (dimensions.empty()) dimensions.push_back({1, std::vector<int64_t>(views, 0)});
  return {.dimensions = std::move(dimensions)};
}

}  // namespace

int64_t Nest::steps() const {
  int64_t steps = DivideUp(last().size, tile);
  for (size_t d = 0; d + 1 < dimensions.size(); ++d) steps *= dimensions[d].size;
  return steps;
}

bool Nest::Moves(int view) const {
  return std::ranges::any_of(dimensions,
                             [view](const Dimension& d) { return d.strides[view] != 0; });
}

int64_t Nest::Seek(int64_t step, std::byte* const* from, std::byte** to) const {
  const Dimension& inner = last();
  const size_t views = inner.strides.size();
  int64_t start = step * tile;
  int64_t rest = 0;
  if (dimensions.size() > 1) {
    const int64_t inner_steps = DivideUp(inner.size, tile);
    rest = step / inner_steps;
    start = step % inner_steps * tile;
  }
  for (size_t view = 0; view < views; ++view) to[view] = from[view] + start * inner.strides[view];
  for (size_t d = dimensions.size() - 1; d-- > 0; rest /= dimensions[d].size) {
    const int64_t index = rest % dimensions[d].size;
    for (size_t view = 0; view < views; ++view) to[view] += index * dimensions[d].strides[view];
  }
  return std::min(tile, inner.size - start);
}

Space Space::For(const plan::Fused& fused, absl::Span<const plan::View> views) {
  using Node = plan::Expression::Node;
  const plan::Expression& expression = *fused.expression;
  const bool reduces_rows =
      std::ranges::count(expression.nodes, Node::Kind::kRowReduction, &Node::kind) > 0;
  const bool whole_rows =
      reduces_rows || std::ranges::any_of(expression.stores, &plan::Expression::Store::per_row);

  const size_t rank = views[0].shape.size();
  Dimensions rows;
  Dimensions columns;
  int64_t widest = reduces_rows ? kLongestKeptRow : kTileElements;
  if (whole_rows) {
    rows = Merged(DimensionsOf(views, 0, rank - fused.row_rank));
    columns = Merged(DimensionsOf(views, rank - fused.row_rank, rank));
  } else {
    rows = DimensionsOf(views, 0, rank);
    SortInMemoryOrder(rows, views.size());
    rows = Merged(rows);
    if (PairTransposedDimensions(rows, views)) widest = kTransposedColumns;
    // An empty space stays all rows, so that nothing at all is read.
    if (!rows.empty() && ElementCount(views[0].shape) > 0) {
      columns = {rows.back()};
      rows.pop_back();
    }
  }

  Space space{NestOf(std::move(rows), views.size()), NestOf(std::move(columns), views.size()),
              whole_rows};
  const int64_t width = std::max<int64_t>(space.columns.last().size, 1);
  space.columns.tile = width <= widest ? width : std::min(widest, kTileElements);
  space.rows.tile =
      std::max<int64_t>(std::min(kTileElements / space.columns.tile, space.rows.last().size), 1);
  return space;
}

}  // namespace apcc::cpu
