#include "compiler/export/jax_tables.h"

#include <string_view>
#include <utility>

#include "compiler/export/layout_tables.h"

namespace apcc::exporting {
namespace {

// A PartitionSpec's entry: None, an axis, or several, outermost first.
Json Entry(const Mesh& mesh, const Axes& axes) {
  Json names = Json::array();
  for (const AxisRef& ref : axes) names.push_back(mesh.axes()[ref.axis].name);
  if (names.empty()) return nullptr;
  return names.size() == 1 ? names.front() : names;
}

Axes AxesThatDivide(const DimLayout& dim) {
  Axes axes;
  for (const AxisRef& ref : dim.axes()) {
    if (dim.size() % (GroupSize(axes) * ref.size) == 0) axes.push_back(ref);
  }
  return axes;
}

Json Describe(std::string_view name, const Restated& layout, Omissions& omissions) {
  const Mesh& mesh = layout.sharding.mesh;
  Json spec = Json::array();
  Json factor_sizes = Json::array();
  Json factor_spec = Json::array();
  bool is_even = true;
  for (const DimLayout& dim : layout.sharding.dims) {
    spec.push_back(Entry(mesh, AxesThatDivide(dim)));
    for (const Factor& factor : dim.factors()) {
      factor_sizes.push_back(factor.size);
      factor_spec.push_back(Entry(mesh, factor.axes));
      is_even &= factor.IsEven();
    }
  }
  Json fields = {{"spec", spec}};
  if (!layout.is_exact || !is_even) {
    fields["exact"] = nullptr;
    omissions.Add(
        "JAX cannot express the plan's uneven shards or parts of an axis here, so these tensors "
        "are split only by the axes that divide them",
        name);
  } else if (factor_spec.size() != spec.size()) {
    fields["exact"] = {{"shape", std::move(factor_sizes)}, {"spec", std::move(factor_spec)}};
    omissions.Add(
        "a PartitionSpec cannot split an inner factor of a dimension, so these tensors are cut "
        "into contiguous chunks; exact=True reshapes them, and gives the plan's shards",
        name);
  }
  return fields;
}

}  // namespace

Json JaxTables(const plan::Plan& plan, Omissions& omissions) {
  auto describe = [&](std::string_view name, const Restated& layout) {
    return Describe(name, layout, omissions);
  };
  Json tables = LayoutTables(plan, describe, omissions);
  if (!tables["pipeline"].is_null()) {
    omissions.Add(
        "JAX has no pipelines, so the cuts and the schedule are only listed; tensors are placed on "
        "their stages' meshes");
  }
  return tables;
}

}  // namespace apcc::exporting
