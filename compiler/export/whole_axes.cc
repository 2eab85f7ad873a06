#include "compiler/export/whole_axes.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace apcc::exporting {
namespace {

// Outermost first.
Axes PartsBetween(int axis, const std::set<int64_t>& cuts) {
  Axes parts;
  for (auto top = cuts.rbegin(); std::next(top) != cuts.rend(); ++top) {
    parts.push_back({axis, *top / *std::next(top), *std::next(top)});
  }
  if (parts.empty()) parts.push_back({axis, 1, 1});
  return parts;
}

}  // namespace

std::set<int64_t> WholeAxes::CutsOf(const Mesh::Axis& axis) const {
  const auto found = cuts_.find({axis.name, axis.size});
  return found == cuts_.end() ? std::set<int64_t>{1, axis.size} : found->second;
}

void WholeAxes::Admit(const Sharding& sharding) {
  for (const AxisRef& ref : sharding.SplitAxes()) {
    const Mesh::Axis& axis = sharding.mesh.axes()[ref.axis];
    std::set<int64_t> cuts = CutsOf(axis);
    cuts.insert({ref.stride, ref.stride * ref.size});
    auto cross = [](int64_t low, int64_t high) { return high % low != 0; };
    if (std::ranges::adjacent_find(cuts, cross) == cuts.end()) {
      cuts_[{axis.name, axis.size}] = std::move(cuts);
    }
  }
}

Mesh WholeAxes::Refine(const Mesh& mesh) const {
  std::vector<Mesh::Axis> axes;
  auto is_taken = [&](const std::string& name) {
    return mesh.FindAxis(name) || std::ranges::count(axes, name, &Mesh::Axis::name) > 0;
  };
  for (const Mesh::Axis& axis : mesh.axes()) {
    const Axes parts = PartsBetween(0, CutsOf(axis));
    if (parts.size() == 1) {
      axes.push_back(axis);
      continue;
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      std::string name = absl::StrCat(axis.name, "_", i);
      while (is_taken(name)) name += '_';
      axes.push_back({std::move(name), parts[i].size});
    }
  }
  if (axes.empty()) axes.push_back({"rank", 1});
  if (axes == mesh.axes()) return mesh;
  return Mesh::Create(mesh.name(), std::move(axes), mesh.ranks()).value();
}

Restated WholeAxes::Restate(const Sharding& sharding) const {
  // For each axis of the refined mesh, the part that it was.
  Axes parts;
  for (int axis = 0; axis < std::ssize(sharding.mesh.axes()); ++axis) {
    const Axes more = PartsBetween(axis, CutsOf(sharding.mesh.axes()[axis]));
    parts.insert(parts.end(), more.begin(), more.end());
  }
  Restated restated{{Refine(sharding.mesh)}};
  for (const DimLayout& dim : sharding.dims) {
    DimLayout::Factors factors;
    for (const Factor& factor : dim.factors()) {
      Axes axes;
      for (const AxisRef& ref : factor.axes) {
        const std::set<int64_t> cuts = CutsOf(sharding.mesh.axes()[ref.axis]);
        const int64_t top = ref.stride * ref.size;
        if (!cuts.contains(ref.stride) || !cuts.contains(top)) continue;
        for (int i = 0; i < std::ssize(parts); ++i) {
          if (parts[i].axis == ref.axis && parts[i].stride >= ref.stride && parts[i].stride < top) {
            axes.push_back(restated.sharding.mesh.WholeAxis(i));
          }
        }
      }
      // Uneven chunks come out otherwise when they are cut in two steps.
      restated.is_exact &= GroupSize(axes) == GroupSize(factor.axes) &&
                           (factor.IsEven() || axes.size() == factor.axes.size());
      factors.push_back({factor.size, std::move(axes)});
    }
    restated.sharding.dims.emplace_back(factors);
  }
  return restated;
}

}  // namespace apcc::exporting
