#include "ir/plan/footprint.h"

#include <algorithm>
#include <variant>

#include "support/rounding.h"

namespace apcc::plan {
namespace {

size_t RowStart(const View& view, int row_rank) {
  return view.shape.size() - std::clamp<int64_t>(row_rank, 0, std::ssize(view.shape));
}

// The view is touched unless one of its first `dims` dimensions is empty, or one that moves.
std::optional<Footprint> FootprintOf(const View& view, size_t dims) {
  for (size_t d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] == 0 && (d < dims || view.strides[d] != 0)) return std::nullopt;
  }
  return Footprint(view.offset, view.shape, view.strides);
}

}  // namespace

Footprint::Footprint(int64_t offset, absl::Span<const int64_t> shape,
                     absl::Span<const int64_t> strides)
    : begin_(offset), end_(offset + 1) {
  absl::InlinedVector<Dim, 4> moving;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] > 0) moving.push_back({strides[d], shape[d]});
  }
  std::ranges::sort(moving, {}, &Dim::stride);
  for (const Dim& dim : moving) {
    end_ += (dim.size - 1) * dim.stride;
    if (!dims_.empty() && dims_.back().stride * dims_.back().size == dim.stride) {
      dims_.back().size *= dim.size;
    } else {
      dims_.push_back(dim);
    }
  }
}

bool Footprint::IsNested() const {
  int64_t reach = 1;
  for (const Dim& dim : dims_) {
    if (dim.stride < reach) return false;
    reach += (dim.size - 1) * dim.stride;
  }
  return true;
}

int64_t Footprint::count() const {
  int64_t count = 1;
  for (const Dim& dim : dims_) count *= dim.size;
  return std::min(count, end_ - begin_);
}

bool Footprint::Contains(int64_t element) const {
  if (element < begin_) return false;
  element -= begin_;
  for (size_t d = dims_.size(); d-- > 0;) {
    if (element / dims_[d].stride >= dims_[d].size) return false;
    element %= dims_[d].stride;
  }
  return element == 0;
}

int64_t Footprint::ReachWithin(int64_t period) const {
  int64_t reach = 1;
  for (const Dim& dim : dims_) {
    if (dim.stride % period != 0) reach += (dim.size - 1) * dim.stride;
  }
  return reach;
}

bool Footprint::MayOverlap(const Footprint& other) const {
  if (end_ <= other.begin_ || other.end_ <= begin_) return false;
  auto apart_modulo = [&](const Dim& dim) {
    const int64_t period = dim.stride;
    const int64_t gap = ((other.begin_ - begin_) % period + period) % period;
    return ReachWithin(period) <= gap && gap + other.ReachWithin(period) <= period;
  };
  return std::ranges::none_of(dims_, apart_modulo) &&
         std::ranges::none_of(other.dims_, apart_modulo);
}

std::optional<Footprint> Footprint::JoinedWith(const Footprint& next) const {
  auto width = [](const Footprint& f) {
    return !f.dims_.empty() && f.dims_[0].stride == 1 ? f.dims_[0].size : 1;
  };
  auto rows = [&](const Footprint& f) {
    return absl::MakeConstSpan(f.dims_).subspan(width(f) > 1 ? 1 : 0);
  };
  if (next.begin_ != begin_ + width(*this) || rows(next) != rows(*this)) return std::nullopt;
  Shape shape = {width(*this) + width(next)};
  Shape strides = {1};
  for (const Dim& dim : rows(next)) {
    shape.push_back(dim.size);
    strides.push_back(dim.stride);
  }
  const Footprint joined(begin_, shape, strides);
  return joined.IsNested() ? std::optional(joined) : std::nullopt;
}

std::pair<int64_t, int64_t> Footprint::WholeRows() const {
  if (IsRange()) return {begin_, end_};
  const int64_t row = dims_.back().stride;
  return {begin_ - begin_ % row, RoundUp(end_, row)};
}

std::optional<Footprint> InputFootprint(const Instruction& instruction, size_t input) {
  const View& view = instruction.inputs[input];
  const auto* fused = std::get_if<Fused>(&instruction.operation);
  const bool visits_empty_rows =
      fused != nullptr &&
      std::ranges::any_of(fused->expression->stores, &Expression::Store::per_row) &&
      IsFixedAlongRow(view, fused->row_rank);
  return FootprintOf(view, visits_empty_rows ? RowStart(view, fused->row_rank) : view.shape.size());
}

std::optional<Footprint> OutputFootprint(const Instruction& instruction, size_t output) {
  const View& view = instruction.outputs[output];
  const auto* attention = std::get_if<Attention>(&instruction.operation);
  if (attention != nullptr && !attention->gradients.empty()) return FootprintOf(view, 0);
  const auto* fused = std::get_if<Fused>(&instruction.operation);
  if (fused != nullptr && output < fused->expression->stores.size()) {
    const Expression::Store& store = fused->expression->stores[output];
    if (store.accumulate) return FootprintOf(view, 0);
    if (store.per_row) return FootprintOf(view, RowStart(view, fused->row_rank));
  }
  return FootprintOf(view, view.shape.size());
}

bool IsDense(const View& view) {
  if (ElementCount(view.shape) == 0) return true;
  int64_t expected = 1;
  for (size_t d = view.shape.size(); d-- > 0; expected *= view.shape[d]) {
    if (view.shape[d] > 1 && view.strides[d] != expected) return false;
  }
  return true;
}

bool IsFixedAlongRow(const View& view, int row_rank) {
  for (size_t d = RowStart(view, row_rank); d < view.shape.size(); ++d) {
    if (view.shape[d] != 1 && view.strides[d] != 0) return false;
  }
  return true;
}

}  // namespace apcc::plan
