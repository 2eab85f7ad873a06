// Decides, before completion, on which of the job's meshes each op runs, if the job places modules.
#ifndef APCC_PASSES_STAGES_MODULE_MESHES_H_
#define APCC_PASSES_STAGES_MODULE_MESHES_H_

#include <string>
#include <string_view>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"
#include "proto/job.pb.h"

namespace apcc::stages {

// On a constraint that holds on whichever mesh its value lives: its spec as the user wrote it.
inline constexpr llvm::StringLiteral kAnyMeshAttr = "apcc.any_mesh";

bool PlacesModulesOnMeshes(const proto::Job& job);

// `spec` without the axes that `mesh` lacks, but another of `meshes` has.
std::string SpecOn(MeshAttr mesh, std::string_view spec, mlir::ArrayAttr meshes);

// An op that nothing places goes with its latest operand, else with its first user. Tables, and
// views of parameters, are repeated for each mesh that reads them.
llvm::DenseMap<Operation*, MeshAttr> PlaceModules(ProgramOp program, const proto::Job& job);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_MODULE_MESHES_H_
