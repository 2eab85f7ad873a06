#include "passes/fusion/strided_view.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

namespace apcc {
namespace {

bool Before(const Factor& a, const Factor& b) {
  return std::tie(a.size, a.axes) < std::tie(b.size, b.axes);
}

void MultiplyBy(const Factor& factor, LocalSize& size) {
  // Dividing out the even axes gives one symbol, however the factor was merged with others.
  int64_t left = factor.size;
  const auto* axis = factor.axes.begin();
  for (; axis != factor.axes.end() && left % axis->size == 0; ++axis) left /= axis->size;
  if (axis == factor.axes.end() && size.uneven.empty()) {
    size.scale *= left;
  } else if (axis == factor.axes.end()) {
    size = size * LocalSize{left};
  } else {
    size = size * LocalSize{1, {{left, {axis, factor.axes.end()}}}};
  }
}

}  // namespace

LocalSize LocalSize::Of(const DimLayout& dim) { return Of(absl::MakeConstSpan(&dim, 1)); }

LocalSize LocalSize::Of(absl::Span<const DimLayout> dims) {
  LocalSize size;
  for (const DimLayout& dim : dims) {
    for (const Factor& factor : dim.factors()) MultiplyBy(factor, size);
  }
  return size;
}

LocalSize LocalSize::operator*(const LocalSize& other) const {
  LocalSize product{scale * other.scale};
  if (product.scale != 0 && !(uneven.empty() && other.uneven.empty())) {
    std::ranges::merge(uneven, other.uneven, std::back_inserter(product.uneven), Before);
  }
  return product;
}

std::optional<LocalSize> LocalSize::DividedBy(const LocalSize& other) const {
  if (*this == other) return LocalSize();
  if (other.scale == 0 || scale % other.scale != 0 ||
      !std::ranges::includes(uneven, other.uneven, Before)) {
    return std::nullopt;
  }
  LocalSize quotient{scale / other.scale};
  std::ranges::set_difference(uneven, other.uneven, std::back_inserter(quotient.uneven), Before);
  return quotient;
}

std::optional<Loops> CommonLoops(const Loops& a, const Loops& b) {
  Loops common;
  LocalSize left_of_a;
  LocalSize left_of_b;
  for (size_t i = 0, j = 0;;) {
    while (left_of_a.IsOne() && i < a.size()) left_of_a = a[i++];
    while (left_of_b.IsOne() && j < b.size()) left_of_b = b[j++];
    if (left_of_a.IsOne() && left_of_b.IsOne()) return common;
    if (left_of_a.IsOne() || left_of_b.IsOne()) return std::nullopt;
    if (!left_of_b.DividedBy(left_of_a)) {
      std::optional<LocalSize> rest = left_of_a.DividedBy(left_of_b);
      if (!rest) return std::nullopt;
      common.push_back(std::exchange(left_of_b, {}));
      left_of_a = *std::move(rest);
    } else {
      left_of_b = left_of_b.DividedBy(left_of_a).value_or(LocalSize());
      common.push_back(std::exchange(left_of_a, {}));
    }
  }
}

StridedView StridedView::Dense(const LocalSize& count) {
  StridedView view;
  view.Append({count, {}});
  return view;
}

void StridedView::Append(const Piece& piece) {
  if (piece.size.IsOne()) return;
  if (!pieces.empty() && pieces.back().stride == piece.size * piece.stride) {
    pieces.back() = {pieces.back().size * piece.size, piece.stride};
  } else {
    pieces.push_back(piece);
  }
}

Loops StridedView::loops() const {
  Loops sizes;
  for (const Piece& piece : pieces) sizes.push_back(piece.size);
  return sizes;
}

bool StridedView::IsDense() const {
  return pieces.empty() || (pieces.size() == 1 && pieces[0].stride.IsOne());
}

std::optional<std::vector<StridedView::Pieces>> StridedView::Cut(
    absl::Span<const LocalSize> sizes) const {
  std::vector<Pieces> parts(sizes.size());
  if (std::ranges::any_of(sizes, [](const LocalSize& size) { return size.scale == 0; })) {
    // There are no elements, so any strides will do.
    for (size_t i = 0; i < sizes.size(); ++i) parts[i] = Dense(sizes[i]).pieces;
    return parts;
  }
  Pieces rest(pieces.rbegin(), pieces.rend());
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (LocalSize wanted = sizes[i]; !wanted.IsOne();) {
      if (rest.empty()) return std::nullopt;
      Piece& next = rest.back();
      if (std::optional<LocalSize> still_wanted = wanted.DividedBy(next.size)) {
        wanted = *std::move(still_wanted);
        parts[i].push_back(next);
        rest.pop_back();
      } else if (std::optional<LocalSize> inner = next.size.DividedBy(wanted)) {
        parts[i].push_back({std::exchange(wanted, {}), *inner * next.stride});
        next.size = *std::move(inner);
      } else {
        return std::nullopt;
      }
    }
  }
  return parts;
}

std::optional<Loops> StridedView::StridesFor(absl::Span<const LocalSize> loops) const {
  const std::optional<std::vector<Pieces>> parts = Cut(loops);
  if (!parts) return std::nullopt;
  Loops strides;
  for (const Pieces& part : *parts) {
    if (part.size() > 1) return std::nullopt;
    strides.push_back(part.empty() ? LocalSize() : part[0].stride);
  }
  return strides;
}

}  // namespace apcc
