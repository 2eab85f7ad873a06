#include "passes/reshard/finer_layouts.h"

#include <algorithm>
#include <utility>

#include "ir/plan/axis_parts.h"

namespace apcc {
namespace {

// `dim` with only the parts of its axes that are in `kept`, if that is a layout.
std::optional<DimLayout> Keeping(const DimLayout& dim, const Axes& kept) {
  DimLayout::Factors factors;
  for (const Factor& factor : dim.factors()) {
    Factor rest{factor.size, {}};
    auto ref = factor.axes.begin();
    // An even cut is a factor of its own.
    for (; ref != factor.axes.end() && rest.size % ref->size == 0; ++ref) {
      for (const AxisRef& part : PartsOf(*ref, kept)) {
        factors.push_back({part.size, PartsWithin({part}, kept)});
      }
      rest.size /= ref->size;
    }
    // Uneven chunks nest, so only the innermost axes can go.
    for (; ref != factor.axes.end() && PartsWithin({*ref}, kept) == Axes{*ref}; ++ref) {
      rest.axes.push_back(*ref);
    }
    if (AnyOverlap(Axes(ref, factor.axes.end()), kept)) return std::nullopt;
    factors.push_back(std::move(rest));
  }
  return DimLayout(factors);
}

Sharding WithoutCutPartials(const Sharding& layout) {
  return layout.WithPartial(PartsOutside(layout.partial, layout.SplitAxes()), layout.reduction);
}

}  // namespace

std::optional<Sharding> CutLike(const Sharding& layout, const Sharding& model, const Axes& axes) {
  std::optional<Sharding> finer;
  for (size_t d = 0; d < layout.dims.size(); ++d) {
    const Axes added = PartsWithin(model.dims[d].axes(), axes);
    if (added.empty()) continue;
    const Axes present = layout.dims[d].axes();
    std::optional<DimLayout> dim = Keeping(model.dims[d], Concatenated(present, added));
    if (!dim || Keeping(*dim, present) != layout.dims[d]) continue;
    if (!finer) finer = layout;
    finer->dims[d] = *std::move(dim);
  }
  if (!finer) return std::nullopt;
  return WithoutCutPartials(*finer);
}

std::vector<Sharding> CutsBy(const Sharding& layout, const Sharding& model, const Axes& axes) {
  if (axes.empty()) return {};
  const Sharding begun = CutLike(layout, model, axes).value_or(layout);
  const Axes rest = PartsOutside(axes, begun.SplitAxes());
  if (rest.empty()) return {begun};
  std::vector<Sharding> cuts;
  std::vector<Sharding> even_cuts;
  for (size_t d = 0; d < begun.dims.size(); ++d) {
    DimLayout::Factors factors = begun.dims[d].factors();
    Factor& longest = *std::ranges::max_element(factors, {}, &Factor::LargestChunk);
    if (longest.LargestChunk() < 2) continue;
    longest.axes = Concatenated(longest.axes, rest);
    Sharding finer = begun;
    finer.dims[d] = DimLayout(factors);
    (longest.IsEven() ? even_cuts : cuts).push_back(WithoutCutPartials(finer));
  }
  // An uneven cut tells ranks apart, and the verifier and the estimator then follow each kind.
  return even_cuts.empty() ? cuts : even_cuts;
}

}  // namespace apcc
