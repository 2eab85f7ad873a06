#include "ir/layout/sharding.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "support/errors.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// Drops axes of size 1, and rejoins neighbouring parts of an axis where they cut the same chunks.
Axes SimplifiedAxes(const Factor& factor) {
  Axes axes;
  for (const AxisRef& ref : factor.axes) {
    if (ref.size == 1) continue;
    if (!axes.empty() && axes.back().axis == ref.axis &&
        axes.back().stride == ref.stride * ref.size &&
        factor.size % (GroupSize(axes) * ref.size) == 0) {
      axes.back() = {ref.axis, axes.back().size * ref.size, ref.stride};
    } else {
      axes.push_back(ref);
    }
  }
  return axes;
}

// States `factor` as `outer_size` times the rest. An axis that fits neither part exactly cuts the
// outer one unevenly.
std::pair<Factor, Factor> SplitFactor(const Factor& factor, int64_t outer_size) {
  Factor outer{outer_size, {}};
  Factor inner{factor.size / outer_size, {}};
  int64_t left = outer_size;
  for (const AxisRef& ref : factor.axes) {
    if (left == 1) {
      inner.axes.push_back(ref);
    } else if (ref.size > left && ref.size % left == 0 && inner.size % (ref.size / left) == 0) {
      const int64_t rest = ref.size / left;
      outer.axes.push_back({ref.axis, left, ref.stride * rest});
      inner.axes.push_back({ref.axis, rest, ref.stride});
      left = 1;
    } else {
      outer.axes.push_back(ref);
      left = DivideUp(left, ref.size);
    }
  }
  return {outer, inner};
}

}  // namespace

Run Factor::Chunk(const Coordinates& at) const {
  Run run{0, size};
  for (const AxisRef& ref : axes) {
    const int64_t chunk = DivideUp(run.length, ref.size);
    const int64_t skipped = std::min(run.length, chunk * CoordinateOn(at, ref));
    run = {run.start + skipped, std::min(chunk, run.length - skipped)};
  }
  return run;
}

int64_t Factor::LargestChunk() const { return DivideUp(size, GroupSize(axes)); }

DimLayout::DimLayout(absl::Span<const Factor> factors) {
  for (const Factor& given : factors) {
    if (given.size == 0) {
      factors_ = {{0, {}}};
      return;
    }
    Factor factor{given.size, SimplifiedAxes(given)};
    if (factor.size == 1 && factor.axes.empty()) continue;
    // A chunk of the outer factor followed by all of the inner, or one item of the outer followed
    // by a chunk of the inner, is a chunk of their product.
    while (!factors_.empty() && factors_.back().IsEven() &&
           (factor.axes.empty() || factors_.back().LargestChunk() == 1)) {
      Factor merged = std::move(factors_.back());
      factors_.pop_back();
      merged.size *= factor.size;
      merged.axes.insert(merged.axes.end(), factor.axes.begin(), factor.axes.end());
      factor = {merged.size, SimplifiedAxes(merged)};
    }
    factors_.push_back(std::move(factor));
  }
  if (factors_.empty()) factors_.push_back({1, {}});
}

DimLayout DimLayout::Join(absl::Span<const DimLayout> parts) {
  if (parts.size() == 1) return parts[0];
  Factors factors;
  for (const DimLayout& part : parts) {
    factors.insert(factors.end(), part.factors_.begin(), part.factors_.end());
  }
  return DimLayout(factors);
}

int64_t DimLayout::size() const {
  int64_t size = 1;
  for (const Factor& factor : factors_) size *= factor.size;
  return size;
}

Axes DimLayout::axes() const {
  Axes axes;
  for (const Factor& f : factors_) axes.insert(axes.end(), f.axes.begin(), f.axes.end());
  return axes;
}

std::vector<DimLayout> DimLayout::Split(absl::Span<const int64_t> sizes) const {
  if (sizes.size() == 1) return {*this};
  std::vector<DimLayout> parts;
  if (IsWhole()) {
    for (int64_t size : sizes) parts.emplace_back(size);
    return parts;
  }
  Factors rest(factors_.rbegin(), factors_.rend());
  for (size_t p = 0; p < sizes.size(); ++p) {
    Factors part;
    int64_t wanted = sizes[p];
    // A factor of size 1 goes to a part of that size, else to the next part, else to the last.
    auto takes_unit = [&] {
      return p + 1 == sizes.size() || (sizes[p] == 1 && rest.back().size == 1);
    };
    while (!rest.empty() && (wanted > 1 || takes_unit())) {
      Factor& next = rest.back();
      if (wanted % next.size == 0) {
        wanted /= next.size;
        part.push_back(next);
        rest.pop_back();
      } else if (next.size % wanted == 0) {
        auto [outer, inner] = SplitFactor(next, wanted);
        part.push_back(outer);
        next = inner;
        wanted = 1;
      } else {
        // The boundaries do not nest, as in 2*3 against 3*2: give up on the inner axes.
        Factor coarse{1, next.axes};
        for (const Factor& factor : rest) coarse.size *= factor.size;
        rest = {coarse};
      }
    }
    parts.emplace_back(part);
  }
  return parts;
}

std::optional<DimLayout> DimLayout::Without(absl::Span<const AxisRef> axes) const {
  Factors result;
  for (const Factor& factor : factors_) {
    Axes left = factor.axes;
    while (!left.empty() && absl::c_linear_search(axes, left.back())) left.pop_back();
    // Dropping an outer axis while an inner one stays leaves a whole factor between them.
    Factor rest{factor.size, {}};
    for (const AxisRef& ref : left) {
      if (!absl::c_linear_search(axes, ref)) {
        rest.axes.push_back(ref);
        continue;
      }
      const int64_t outer = GroupSize(rest.axes) * ref.size;
      if (rest.size % outer != 0) return std::nullopt;
      result.push_back({outer, rest.axes});
      rest = {rest.size / outer, {}};
    }
    result.push_back(rest);
  }
  return DimLayout(result);
}

int64_t DimLayout::LocalSize(const Coordinates& at) const {
  int64_t size = 1;
  for (const Factor& factor : factors_) size *= factor.Chunk(at).length;
  return size;
}

std::vector<Run> DimLayout::Runs(const Coordinates& at) const {
  std::vector<Run> runs = {{0, 1}};
  for (const Factor& factor : factors_) {
    const Run chunk = factor.Chunk(at);
    if (chunk.length == 0) return {};
    std::vector<Run> finer;
    for (const Run& run : runs) {
      if (chunk.length == factor.size) {
        finer.push_back({run.start * factor.size, run.length * factor.size});
        continue;
      }
      for (int64_t i = run.start; i < run.start + run.length; ++i) {
        finer.push_back({i * factor.size + chunk.start, chunk.length});
      }
    }
    runs = std::move(finer);
  }
  return runs;
}

Sharding Sharding::Replicated(Mesh mesh, absl::Span<const int64_t> shape) {
  Sharding sharding{std::move(mesh)};
  sharding.dims.reserve(shape.size());
  for (int64_t size : shape) sharding.dims.emplace_back(size);
  return sharding;
}

Shape Sharding::shape() const {
  Shape shape;
  for (const DimLayout& dim : dims) shape.push_back(dim.size());
  return shape;
}

Axes Sharding::SplitAxes() const {
  Axes axes;
  for (const DimLayout& dim : dims) absl::c_copy(dim.axes(), std::back_inserter(axes));
  return axes;
}

Axes Sharding::ReplicatedAxes() const {
  Axes used = SplitAxes();
  used.insert(used.end(), partial.begin(), partial.end());
  return mesh.OtherAxes(used);
}

Shape Sharding::LocalShape(const Coordinates& at) const {
  Shape shape;
  for (const DimLayout& dim : dims) shape.push_back(dim.LocalSize(at));
  return shape;
}

int64_t Sharding::LargestShardElements() const {
  int64_t count = 1;
  for (const DimLayout& dim : dims) {
    for (const Factor& factor : dim.factors()) count *= factor.LargestChunk();
  }
  return count;
}

Sharding Sharding::WithPartial(Axes axes, proto::Reduction how) const {
  std::ranges::sort(axes);
  const proto::Reduction kept = axes.empty() ? proto::SUM : how;
  return {mesh, dims, std::move(axes), kept};
}

std::optional<Sharding> Sharding::Without(absl::Span<const AxisRef> axes) const {
  Sharding result = *this;
  for (DimLayout& dim : result.dims) {
    std::optional<DimLayout> coarser = dim.Without(axes);
    if (!coarser) return std::nullopt;
    dim = *std::move(coarser);
  }
  return result;
}

absl::Status Sharding::Validate() const {
  Axes used = SplitAxes();
  used.insert(used.end(), partial.begin(), partial.end());
  return ValidateAxes(mesh, used);
}

absl::Status ValidateAxes(const Mesh& mesh, absl::Span<const AxisRef> axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const AxisRef& ref = axes[i];
    if (ref.axis < 0 || ref.axis >= std::ssize(mesh.axes())) {
      return Invalid("mesh '", mesh.name(), "' has no axis number ", ref.axis);
    }
    const Mesh::Axis& axis = mesh.axes()[ref.axis];
    if (ref.size < 2 || ref.stride < 1 || ref.size > axis.size || ref.stride > axis.size ||
        axis.size % (ref.size * ref.stride) != 0) {
      return Invalid("axis ", axis.name, " of size ", axis.size, " has no part of size ", ref.size,
                     " and stride ", ref.stride);
    }
    if (AnyOverlap({ref}, axes.first(i))) {
      return Invalid("axis ", axis.name, " is used twice");
    }
  }
  return absl::OkStatus();
}

}  // namespace apcc
