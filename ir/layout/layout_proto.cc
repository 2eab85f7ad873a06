#include "ir/layout/layout_proto.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "support/errors.h"

namespace apcc {

proto::Mesh ToProto(const Mesh& mesh) {
  proto::Mesh result;
  result.set_name(mesh.name());
  for (const Mesh::Axis& axis : mesh.axes()) {
    proto::Mesh::Axis* added = result.add_axes();
    added->set_name(axis.name);
    added->set_size(axis.size);
  }
  if (const auto& strides = mesh.strides()) {
    result.set_first_rank(mesh.ranks().front());
    result.mutable_strides()->Add(strides->begin(), strides->end());
  } else {
    result.mutable_ranks()->Add(mesh.ranks().begin(), mesh.ranks().end());
  }
  return result;
}

AxisRefProtos ToProto(absl::Span<const AxisRef> axes) {
  AxisRefProtos result;
  for (const AxisRef& ref : axes) {
    proto::AxisRef* added = result.Add();
    added->set_axis(ref.axis);
    added->set_size(ref.size);
    added->set_stride(ref.stride);
  }
  return result;
}

proto::Factor ToProto(const Factor& factor) {
  proto::Factor result;
  result.set_size(factor.size);
  *result.mutable_axes() = ToProto(factor.axes);
  return result;
}

proto::Sharding ToProto(const Sharding& sharding, int mesh_index) {
  proto::Sharding result;
  result.set_mesh(mesh_index);
  for (const DimLayout& dim : sharding.dims) {
    proto::Sharding::Dimension* added = result.add_dimensions();
    for (const Factor& factor : dim.factors()) *added->add_factors() = ToProto(factor);
  }
  *result.mutable_partial() = ToProto(sharding.partial);
  result.set_partial_is_max(sharding.reduction == proto::MAX);
  return result;
}

absl::StatusOr<Mesh> MeshFromProto(const proto::Mesh& mesh) {
  std::string name(mesh.name().empty() ? "mesh" : mesh.name());
  std::vector<Mesh::Axis> axes;
  for (const proto::Mesh::Axis& axis : mesh.axes()) {
    axes.push_back({std::string(axis.name()), axis.size()});
  }
  if (mesh.ranks().empty()) {
    return Mesh::CreateStrided(std::move(name), std::move(axes), mesh.first_rank(),
                               {mesh.strides().begin(), mesh.strides().end()});
  }
  if (mesh.first_rank() != 0 || !mesh.strides().empty()) {
    return Invalid("mesh '", name, "': give either ranks, or first_rank and strides");
  }
  return Mesh::Create(std::move(name), std::move(axes), {mesh.ranks().begin(), mesh.ranks().end()});
}

absl::StatusOr<Axes> AxesFromProto(const AxisRefProtos& axes, const Mesh& mesh) {
  Axes result;
  for (const proto::AxisRef& ref : axes) result.push_back({ref.axis(), ref.size(), ref.stride()});
  ABSL_RETURN_IF_ERROR(ValidateAxes(mesh, result));
  return result;
}

absl::StatusOr<Factor> FactorFromProto(const proto::Factor& factor, const Mesh& mesh) {
  if (factor.size() < 0) {
    return Invalid("a factor has size ", factor.size());
  }
  ABSL_ASSIGN_OR_RETURN(Axes axes, AxesFromProto(factor.axes(), mesh));
  return Factor{factor.size(), std::move(axes)};
}

absl::StatusOr<Sharding> ShardingFromProto(const proto::Sharding& sharding,
                                           absl::Span<const Mesh> meshes) {
  if (sharding.mesh() < 0 || sharding.mesh() >= std::ssize(meshes)) {
    return Invalid("there is no mesh number ", sharding.mesh());
  }
  Sharding result{meshes[sharding.mesh()]};
  // Counts bytes of the widest type, so that no size derived from the shape can overflow.
  int64_t bytes = 8;
  for (const proto::Sharding::Dimension& dim : sharding.dimensions()) {
    std::vector<Factor> factors;
    for (const proto::Factor& factor : dim.factors()) {
      ABSL_ASSIGN_OR_RETURN(factors.emplace_back(), FactorFromProto(factor, result.mesh));
      if (__builtin_mul_overflow(bytes, std::max<int64_t>(factor.size(), 1), &bytes)) {
        return Invalid("a tensor's size overflows 64 bits");
      }
    }
    result.dims.emplace_back(factors);
  }
  ABSL_ASSIGN_OR_RETURN(Axes partial, AxesFromProto(sharding.partial(), result.mesh));
  result =
      result.WithPartial(std::move(partial), sharding.partial_is_max() ? proto::MAX : proto::SUM);
  ABSL_RETURN_IF_ERROR(result.Validate());
  return result;
}

}  // namespace apcc
