// Limits on the meshes of a job or a plan together. A few bytes describe a mesh, but its ranks are
// held one by one.
#ifndef APCC_IR_LAYOUT_MESH_LIMITS_H_
#define APCC_IR_LAYOUT_MESH_LIMITS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "proto/sharding.pb.h"

namespace apcc {

// Each stage of a pipeline, virtual or not, is a mesh.
inline constexpr int64_t kMaxMeshes = 1 << 12;
// A rank counts once for each mesh that it is in.
inline constexpr int64_t kMaxMeshPlaces = 1 << 24;

// Builds no mesh, and leaves the faults of a single one to MeshFromProto.
absl::Status CheckMeshLimits(const google::protobuf::RepeatedPtrField<proto::Mesh>& meshes);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_MESH_LIMITS_H_
