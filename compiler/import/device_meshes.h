// Finds the meshes and axes behind shardings that only list devices.
#ifndef APCC_COMPILER_IMPORT_DEVICE_MESHES_H_
#define APCC_COMPILER_IMPORT_DEVICE_MESHES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/import/device_sharding.h"
#include "ir/layout/mesh.h"

namespace apcc {

// The job's spec that puts the same shards on the same devices, if `mesh` has one.
std::optional<std::string> SpecOnMesh(const DeviceSharding& sharding, const Mesh& mesh);

// Each sharding has a spec on one of these, and they leave out no rank below their highest. There
// is one for each set of devices, and more where shardings order a set in ways that no axes give.
// They are named mesh0, mesh1..., and their axes axis0, axis1... Fails as soon as they pass a job's
// limits.
absl::StatusOr<std::vector<Mesh>> InferMeshes(absl::Span<const DeviceSharding* const> shardings);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_DEVICE_MESHES_H_
