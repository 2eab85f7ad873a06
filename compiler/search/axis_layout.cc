#include "compiler/search/axis_layout.h"

#include <algorithm>
#include <functional>

namespace apcc::search {

bool IsDecided(const Model& model, int node) {
  const Op& op = model.ops[node];
  const auto long_dims =
      std::ranges::count_if(model.graph[node].shape, [](int64_t size) { return size > 1; });
  return !model.graph[node].spec && !op.names.empty() &&
         (op.kind == Op::Kind::kInput || (op.kind == Op::Kind::kParameter && long_dims > 1));
}

bool HoldsForMostWork(const Model& model, absl::FunctionRef<bool(int)> test) {
  double balance = 0;
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    const Op& op = model.ops[n];
    const double work = model.stretches.empty() ? op.moved_bytes : model.graph[n].matmul_flops;
    if (work > 0) balance += op.count * (test(n) ? work : -work);
  }
  return balance > 0;
}

bool AxisLayout::RunsAs(const AxisLayout& other) const {
  return std::ranges::equal(ops, other.ops, [](const OpShare& a, const OpShare& b) {
    return a.place == b.place && a.operands == b.operands;
  });
}

std::optional<DimLayout> DimWith(int64_t size, std::vector<std::pair<Place, AxisRef>> splits) {
  std::ranges::stable_sort(splits, std::greater(),
                           [](const auto& split) { return split.first.top; });
  DimLayout::Factors factors;
  int64_t left = size;
  for (size_t i = 0; i < splits.size();) {
    const Place& place = splits[i].first;
    Axes axes;
    for (; i < splits.size() && splits[i].first.top == place.top; ++i)
      axes.push_back(splits[i].second);
    if (left % place.top != 0) return std::nullopt;
    const int64_t stretch = place.top / (i < splits.size() ? splits[i].first.top : 1);
    const int64_t ranks = GroupSize(axes);
    const bool runs_on =
        stretch % ranks == 0 && (ranks % place.size == 0 || place.size % ranks == 0);
    const int64_t split = runs_on ? stretch : std::min(stretch, place.size);
    if (place.top % split != 0) return std::nullopt;
    factors.insert(factors.end(), {Factor{left / place.top, {}}, Factor{split, axes}});
    left = place.top / split;
  }
  factors.push_back({left, {}});
  return DimLayout(factors);
}

}  // namespace apcc::search
