#include "passes/completion/factor_choice.h"

#include <algorithm>

namespace apcc::completion {

bool FactorChoice::Range::AddCut(int64_t place) {
  if (place <= 1 || place >= size || size % place != 0) return false;
  // Of two cuts that do not nest, the first one stays.
  auto clashes = [&](int64_t cut) {
    return cut == place || (cut % place != 0 && place % cut != 0);
  };
  if (std::ranges::any_of(cuts, clashes)) return false;
  cuts.insert(std::ranges::upper_bound(cuts, place), place);
  return true;
}

bool FactorChoice::Range::AddWhole(int64_t low, int64_t high) {
  const std::pair stretch(low, high);
  if (low >= high || std::ranges::find(whole, stretch) != whole.end()) return false;
  whole.push_back(stretch);
  return true;
}

FactorChoice::FactorChoice(const Graph& graph) {
  std::vector<int> whole_factors;
  for (const Node& node : graph) {
    const int first_factor = static_cast<int>(ranges_.size());
    first_factors_.push_back(first_factor);
    for (size_t f = 0; f < node.rule.sizes.size(); ++f) {
      const int factor = AddRange(node.rule.sizes[f]);
      if (node.rule.kinds[f] == FactorKind::kWhole) whole_factors.push_back(factor);
    }
    first_dims_.push_back(static_cast<int>(ranges_.size()));
    for (int64_t size : node.shape) AddRange(size);
    Link(node.rule.result, first_dims_.back(), first_factor);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int source = node.operands[i].node;
      if (source != Node::kConstant) Link(node.rule.operands[i], first_dims_[source], first_factor);
    }
  }
  for (int factor : whole_factors) ranges_[Find(factor)].AddWhole(1, ranges_[factor].size);
  for (bool changed = true; changed;) {
    changed = false;
    for (const Nesting& nesting : nestings_) changed |= Reconcile(nesting);
  }
}

int FactorChoice::AddRange(int64_t size) {
  const int index = static_cast<int>(ranges_.size());
  ranges_.push_back({size, index});
  return index;
}

int FactorChoice::Find(int range) {
  while (ranges_[range].parent != range) {
    range = ranges_[range].parent = ranges_[ranges_[range].parent].parent;
  }
  return range;
}

void FactorChoice::Link(const TensorFactors& tensor, int first_dim, int first_factor) {
  for (int d = 0; d < std::ssize(tensor); ++d) {
    const int range = first_dim + d;
    int64_t low = 1;
    for (size_t i = tensor[d].size(); i-- > 0;) {
      const int part = first_factor + tensor[d][i];
      if (ranges_[part].size == ranges_[range].size) {
        const int root = Find(range);
        ranges_[Find(part)].parent = root;
      } else if (ranges_[part].size > 1) {
        nestings_.push_back({range, part, low});
      }
      low *= ranges_[part].size;
    }
  }
}

bool FactorChoice::Reconcile(const Nesting& nesting) {
  Range& range = ranges_[Find(nesting.range)];
  Range& part = ranges_[Find(nesting.part)];
  const int64_t low = nesting.low;
  const int64_t high = low * part.size;
  bool changed = range.AddCut(low);
  changed |= range.AddCut(high);
  for (int64_t cut : part.cuts) changed |= range.AddCut(cut * low);
  for (const auto& [from, to] : part.whole) changed |= range.AddWhole(from * low, to * low);
  for (int64_t cut : range.cuts) {
    if (cut % low == 0) changed |= part.AddCut(cut / low);
  }
  for (const auto& [from, to] : range.whole) {
    changed |= part.AddWhole(std::max(from, low) / low, std::min(to, high) / low);
  }
  return changed;
}

DimLayout FactorChoice::Choose(int node, int dim, const Axes& axes) {
  const Range& range = ranges_[Find(first_dims_[node] + dim)];
  std::vector<int64_t> places = {range.size};
  places.insert(places.end(), range.cuts.rbegin(), range.cuts.rend());
  places.push_back(1);

  // The outermost run of factors that no op needs whole, and the place where it begins.
  Shape run;
  int64_t top = 0;
  for (size_t i = 0; i + 1 < places.size() && range.size > 0; ++i) {
    const bool needed_whole = std::ranges::any_of(range.whole, [&](const auto& stretch) {
      return stretch.first < places[i] && places[i + 1] < stretch.second;
    });
    if (needed_whole && !run.empty()) break;
    if (needed_whole) continue;
    if (run.empty()) top = places[i];
    run.push_back(places[i] / places[i + 1]);
  }
  if (run.empty()) return DimLayout({Factor{range.size, axes}});

  // With fewer key/value heads than ranks, a share of a head is better than no work at all.
  const int64_t ways = GroupSize(axes);
  if (ways > ElementCount(run) && ways % ElementCount(run) == 0 && top % ways == 0) {
    return DimLayout({Factor{range.size / top, {}}, Factor{top, axes}});
  }
  DimLayout split({Factor{ElementCount(run), axes}});
  // Chunks that end inside a factor would have to move at the reshape that exposes it.
  if (DimLayout::Join(split.Split(run)) != split) split = DimLayout({Factor{run.front(), axes}});
  return DimLayout::Join({DimLayout(range.size / top), split, DimLayout(top / split.size())});
}

DimLayout FactorChoice::SplitInnermost(int node, int dim, const DimLayout& layout,
                                       const AxisRef& axis) {
  const Range& range = ranges_[Find(first_dims_[node] + dim)];
  const int64_t inner = range.cuts.empty() ? range.size : range.cuts.front();
  std::vector<DimLayout> parts = layout.Split({range.size / inner, inner});
  if (DimLayout::Join(parts) != layout) parts = {layout};
  DimLayout::Factors factors = parts.back().factors();
  factors.back().axes.push_back(axis);
  parts.back() = DimLayout(factors);
  return DimLayout::Join(parts);
}

Shape FactorChoice::Pieces(int node, int factor) {
  const Range& range = ranges_[Find(first_factors_[node] + factor)];
  Shape pieces;
  int64_t top = range.size;
  for (size_t i = range.cuts.size(); i-- > 0; top = range.cuts[i]) {
    pieces.push_back(top / range.cuts[i]);
  }
  pieces.push_back(top);
  return pieces;
}

}  // namespace apcc::completion
