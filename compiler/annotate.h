// Writes what a job says about a model into its IR.
#ifndef APCC_COMPILER_ANNOTATE_H_
#define APCC_COMPILER_ANNOTATE_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/import/lower_program.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// Adds the meshes, a constraint for each annotated value, and annotations on ops. A pattern that
// matches nothing, and a spec that does not suit its value, are errors.
absl::Status Annotate(const proto::Program& program, const proto::Job& job,
                      absl::Span<const Mesh> meshes, LoweredProgram& lowered);

}  // namespace apcc

#endif  // APCC_COMPILER_ANNOTATE_H_
