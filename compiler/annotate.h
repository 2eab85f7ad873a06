// Writes what a job says about a model into its IR.
#ifndef APCC_COMPILER_ANNOTATE_H_
#define APCC_COMPILER_ANNOTATE_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/import/lower_program.h"
#include "ir/dialect/ops.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Adds the meshes, a constraint for each annotated value, and annotations on ops. A pattern that
// matches nothing, and a spec that does not suit its value, are errors. Of a mesh that holds a
// pipeline, only the first stage is added.
absl::Status Annotate(const proto::Program& program, const proto::Job& job,
                      absl::Span<const Mesh> meshes, LoweredProgram& lowered);

// Those that Annotate added, or, once stages are placed, the stages'.
std::vector<Mesh> ListedMeshes(ProgramOp program);

}  // namespace apcc

#endif  // APCC_COMPILER_ANNOTATE_H_
