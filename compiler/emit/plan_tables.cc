#include "compiler/emit/plan_tables.h"

#include <algorithm>

#include "ir/layout/layout_proto.h"

namespace apcc {

PlanTables::PlanTables(proto::Plan& plan, absl::Span<const Mesh> meshes)
    : plan_(plan), meshes_(meshes.begin(), meshes.end()) {
  for (const Mesh& mesh : meshes) *plan.add_meshes() = ToProto(mesh);
}

int PlanTables::MeshIndex(const Mesh& mesh) const {
  return static_cast<int>(std::ranges::find(meshes_, mesh) - meshes_.begin());
}

int PlanTables::Intern(const Sharding& sharding) {
  const auto [entry, added] = shardings_.try_emplace(sharding, plan_.shardings_size());
  if (added) *plan_.add_shardings() = ToProto(sharding, MeshIndex(sharding.mesh));
  return entry->second;
}

int PlanTables::Intern(const proto::Expression& expression) {
  const auto [entry, added] =
      expressions_.try_emplace(expression.SerializeAsString(), plan_.expressions_size());
  if (added) *plan_.add_expressions() = expression;
  return entry->second;
}

int PlanTables::InternOrigin(const std::string& name, const std::string& module) {
  const auto [entry, added] = origins_.try_emplace({name, module}, plan_.origins_size());
  if (added) {
    proto::Origin& origin = *plan_.add_origins();
    origin.set_name(name);
    origin.set_module(module);
  }
  return entry->second;
}

void PlanTables::FillView(proto::View& view, int buffer, const Mesh& mesh,
                          absl::Span<const LocalSize> offset, absl::Span<const LocalSize> shape,
                          absl::Span<const LocalSize> strides) {
  view.set_buffer(buffer);
  for (const LocalSize& size : offset) FillSize(*view.add_offset(), mesh, size);
  for (const LocalSize& size : shape) FillSize(*view.add_shape(), mesh, size);
  for (const LocalSize& size : strides) FillSize(*view.add_strides(), mesh, size);
}

void PlanTables::FillSize(proto::Size& message, const Mesh& mesh, const LocalSize& size) {
  message.set_scale(size.scale);
  for (const Factor& factor : size.uneven) {
    const auto [entry, added] =
        extents_.try_emplace({MeshIndex(mesh), factor}, plan_.extents_size());
    if (added) {
      proto::Extent& extent = *plan_.add_extents();
      extent.set_mesh(entry->first.first);
      *extent.mutable_factor() = ToProto(factor);
    }
    message.add_extents(entry->second);
  }
}

}  // namespace apcc
