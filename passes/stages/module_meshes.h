// Decides, before completion, on which of the job's meshes each op runs, if the job places modules.
#ifndef APCC_PASSES_STAGES_MODULE_MESHES_H_
#define APCC_PASSES_STAGES_MODULE_MESHES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "proto/job.pb.h"

namespace apcc::stages {

bool PlacesModulesOnMeshes(const proto::Job& job);

// For a constraint that holds on whichever of `meshes` its value lives: a stand-in without a name,
// which has the axes of all. PlaceModules replaces it, and drops the axes that the real mesh lacks.
absl::StatusOr<MeshAttr> AnyMeshFor(std::string_view spec, mlir::ArrayAttr meshes);

// An op that nothing places goes with its latest operand, else with its first user. Tables, and
// views of parameters, are repeated for each mesh that reads them.
llvm::DenseMap<Operation*, MeshAttr> PlaceModules(ProgramOp program, const proto::Job& job);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_MODULE_MESHES_H_
