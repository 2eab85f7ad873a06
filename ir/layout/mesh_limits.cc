#include "ir/layout/mesh_limits.h"

#include <algorithm>

#include "ir/layout/mesh.h"
#include "support/errors.h"

namespace apcc {

absl::Status CheckMeshLimits(const google::protobuf::RepeatedPtrField<proto::Mesh>& meshes) {
  if (meshes.size() > kMaxMeshes) {
    return Invalid("there are ", meshes.size(), " meshes, above the limit of ", kMaxMeshes);
  }
  int64_t places = 0;
  for (const proto::Mesh& mesh : meshes) {
    int64_t size = 1;
    for (const proto::Mesh::Axis& axis : mesh.axes()) {
      size = std::min(size * std::clamp<int64_t>(axis.size(), 1, Mesh::kMaxRanks), Mesh::kMaxRanks);
    }
    places += size;
  }
  if (places <= kMaxMeshPlaces) return absl::OkStatus();
  return Invalid("the meshes' sizes add up to ", places, " ranks, above the limit of ",
                 kMaxMeshPlaces);
}

}  // namespace apcc
