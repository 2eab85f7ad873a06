#include "compiler/search/given_specs.h"

#include <optional>

namespace apcc::search {
namespace {

Axes Along(const Mesh& given, const Axes& axes, const Mesh& line, std::string_view name) {
  Axes kept;
  for (const AxisRef& ref : axes) {
    const Mesh::Axis& axis = given.axes()[ref.axis];
    if (axis.name != name) continue;
    kept.push_back(ref.size == axis.size ? line.WholeAxis(0) : AxisRef{0, ref.size, ref.stride});
  }
  return kept;
}

}  // namespace

completion::Graph GraphAlong(const Model& model, const Mesh& line, std::string_view name) {
  completion::Graph graph = model.graph;
  for (completion::Node& node : graph) {
    node.mesh.reset();
    if (!node.spec) continue;
    const Mesh given = node.spec->mesh;
    node.spec->mesh = line;
    for (ShardingSpec::Dim& dim : node.spec->dims) {
      dim.axes = Along(given, dim.axes, line, name);
      if (!dim.exact) continue;
      DimLayout::Factors factors = dim.exact->factors();
      for (Factor& factor : factors) factor.axes = Along(given, factor.axes, line, name);
      dim.exact = DimLayout(factors);
    }
  }
  return graph;
}

Place PlaceOf(const DimLayout& layout, int dim) {
  int64_t top = layout.size();
  for (const Factor& factor : layout.factors()) {
    if (!factor.axes.empty()) return {dim, top, factor.size};
    if (factor.size > 0) top /= factor.size;
  }
  return {};
}

Place PlaceOf(const Sharding& layout) {
  for (int d = 0; d < std::ssize(layout.dims); ++d) {
    if (!layout.dims[d].IsWhole()) return PlaceOf(layout.dims[d], d);
  }
  return {};
}

}  // namespace apcc::search
