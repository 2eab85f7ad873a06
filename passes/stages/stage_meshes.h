// The meshes of the stages that lie along a pipeline's axis.
#ifndef APCC_PASSES_STAGES_STAGE_MESHES_H_
#define APCC_PASSES_STAGES_STAGE_MESHES_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"

namespace apcc::stages {

// The size of the pipeline's axis, or 1 if `mesh` has none.
int WorkerCount(const Mesh& mesh, const proto::Pipeline& pipeline);
// Virtual stages count too.
int64_t StageCount(const Mesh& mesh, const proto::Pipeline& pipeline);

// The meshes on which a model is laid out. With stages along an axis, that is the first stage's,
// under the name of the whole.
std::vector<Mesh> LayoutMeshes(absl::Span<const Mesh> meshes, const proto::Pipeline& pipeline);

// `stage0`, `stage1`..., virtual ones too. Stage c has the ranks at c % size along the axis, which
// `mesh` must have.
std::vector<Mesh> StageMeshes(const Mesh& mesh, const proto::Pipeline& pipeline);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_STAGE_MESHES_H_
