// The meshes on which a model's multi-device annotations lie.
#ifndef APCC_COMPILER_IMPORT_ANNOTATED_MESHES_H_
#define APCC_COMPILER_IMPORT_ANNOTATED_MESHES_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/device_annotations.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"

namespace apcc {

struct AnnotatedMeshes {
  // The job's meshes, and the settings of compiler/import/layout_metadata.h.
  proto::Job job;
  // Every spec lies on one of these: the job's meshes, or its one mesh's parts along the pipeline.
  std::vector<Mesh> places;
  bool has_pipeline_axis = false;
  // Without that: for each pipeline_stage, its mesh's name.
  std::map<int, std::string> stage_meshes;
};

// Takes them from apcc's metadata if that suits the annotations, and else infers them. Then each
// stage is a mesh.
absl::StatusOr<AnnotatedMeshes> FindAnnotatedMeshes(const onnx::ModelProto& model,
                                                    const DeviceAnnotations& annotations,
                                                    std::vector<std::string>& notes);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ANNOTATED_MESHES_H_
