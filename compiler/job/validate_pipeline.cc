#include "compiler/job/validate_pipeline.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "ir/layout/mesh_limits.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// The schedule has entries for each.
constexpr int64_t kMaxStageRuns = 1 << 20;

int VirtualStagesOf(const proto::Pipeline& pipeline) {
  if (pipeline.virtual_stages() > 0) return pipeline.virtual_stages();
  return pipeline.schedule() == proto::Pipeline::INTERLEAVED ? 2 : 1;
}

absl::Status ValidateMicrobatches(const proto::Microbatches& microbatches) {
  if (microbatches.count() < 0 || microbatches.count() > kMaxMicrobatches) {
    return Invalid("--microbatches is ", microbatches.count(), "; it must be from 1 to ",
                   kMaxMicrobatches);
  }
  for (const proto::Microbatches::Split& split : microbatches.inputs()) {
    if (split.pattern().empty()) {
      return Invalid("an entry of `microbatches.inputs` has no pattern; give an input's name");
    }
    if (split.dimension() < 0) {
      return Invalid("micro-batches are to split dimension ", split.dimension(), " of ",
                     Quoted(split.pattern()), "; dimensions count from 0");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateSchedule(const proto::Pipeline& pipeline) {
  if (!proto::Pipeline::Schedule_IsValid(pipeline.schedule())) {
    return Invalid("`schedule` is ", pipeline.schedule(),
                   "; it must be GPIPE, ONE_F_ONE_B, INTERLEAVED or ZERO_BUBBLE");
  }
  if (pipeline.virtual_stages() < 0 || pipeline.virtual_stages() > kMaxVirtualStages) {
    return Invalid("--virtual-stages is ", pipeline.virtual_stages(), "; it must be from 1 to ",
                   kMaxVirtualStages);
  }
  return absl::OkStatus();
}

// 1 if the job names no axis.
absl::StatusOr<int64_t> SizeOfAxis(const std::string& axis, absl::Span<const Mesh> meshes) {
  if (axis.empty()) return 1;
  if (meshes.size() > 1) {
    return Invalid("--pipeline names an axis of the one mesh, but the job has ", meshes.size(),
                   "; leave it out, and those meshes are the stages");
  }
  const Mesh& mesh = meshes.front();
  if (const std::optional<int> found = mesh.FindAxis(axis)) return mesh.axes()[*found].size;
  std::vector<std::string> names;
  for (const Mesh::Axis& each : mesh.axes()) names.push_back(each.name);
  return Invalid("--pipeline names the axis ", Quoted(axis), ", which the mesh does not have",
                 names.empty() ? "; add it with --mesh" : DidYouMean(axis, names));
}

absl::Status ValidateSize(const proto::Job& job, absl::Span<const Mesh> meshes, int64_t workers) {
  const int64_t laps = workers > 1 ? VirtualStagesOf(job.pipeline()) : 1;
  const int64_t stages = workers > 1 ? workers * laps : std::ssize(meshes);
  if (stages > kMaxMeshes) {
    return Invalid("the pipeline has ", stages,
                   " stages, virtual ones included, above the limit of ", kMaxMeshes);
  }
  if (meshes.front().size() * laps > kMaxMeshPlaces) {
    return Invalid(meshes.front().size(), " ranks times ", laps,
                   " virtual stages are above the limit of ", kMaxMeshPlaces);
  }
  if (stages * job.microbatches().count() > kMaxStageRuns) {
    return Invalid(stages, " stages times ", job.microbatches().count(),
                   " micro-batches are above the limit of ", kMaxStageRuns);
  }
  return absl::OkStatus();
}

bool NamesAxis(std::string_view spec, std::string_view axis) {
  const std::vector<std::string_view> words = absl::StrSplit(spec, absl::ByAnyChar(",+*{}() \t"));
  return std::ranges::count(words, axis) > 0;
}

absl::Status CheckSplitsNothing(const proto::Job& job, const std::string& axis) {
  auto refuse = [&](const auto&... who) {
    return Invalid(who..., " names the axis ", Quoted(axis),
                   ", which holds the pipeline's stages and so splits no tensor; use another axis");
  };
  auto names_it = [&](const std::string& spec) { return NamesAxis(spec, axis); };
  for (const proto::ValueAnnotation& value : job.shard()) {
    if (names_it(value.spec())) return refuse("--shard '", value.pattern(), "=", value.spec(), "'");
  }
  for (const proto::OpAnnotation& op : job.ops()) {
    if (std::ranges::any_of(op.operands(), names_it) ||
        std::ranges::any_of(op.results(), names_it)) {
      return refuse("the annotation of ", Quoted(op.pattern()));
    }
  }
  if (std::ranges::count(job.zero().axes(), axis) > 0) return refuse("--zero-axis");
  if (job.sequence_parallel() == axis) return refuse("--sequence-parallel");
  return absl::OkStatus();
}

absl::Status ValidateStage(const proto::ModuleSettings& module, const proto::Pipeline& pipeline,
                           int64_t workers) {
  const std::string name = Quoted(module.pattern());
  if (pipeline.axis().empty()) {
    return Invalid("the module ", name, " is placed in a stage, but there is no pipeline; name ",
                   "its axis with --pipeline, or give the module a `mesh`");
  }
  const int64_t stages = workers * VirtualStagesOf(pipeline);
  if (module.stage() >= 0 && module.stage() < stages) return absl::OkStatus();
  return Invalid("the module ", name, " is placed in stage ", module.stage(),
                 ", but the pipeline has stages 0 to ", stages - 1);
}

absl::Status ValidateMesh(const proto::ModuleSettings& module, const proto::Pipeline& pipeline,
                          absl::Span<const Mesh> meshes) {
  const std::string name = Quoted(module.pattern());
  if (!pipeline.axis().empty()) {
    return Invalid("the module ", name, " is placed on a mesh, but the stages lie along the axis ",
                   Quoted(pipeline.axis()), "; give it a `stage`");
  }
  std::vector<std::string> names;
  for (const Mesh& mesh : meshes) names.push_back(mesh.name());
  if (std::ranges::count(names, module.mesh()) > 0) return absl::OkStatus();
  return Invalid("the module ", name, " is placed on the mesh ", Quoted(module.mesh()),
                 ", which the job does not have", DidYouMean(module.mesh(), names));
}

}  // namespace

absl::Status ValidateCounts(const proto::Job& job) {
  ABSL_RETURN_IF_ERROR(ValidateMicrobatches(job.microbatches()));
  return ValidateSchedule(job.pipeline());
}

absl::Status ValidatePipeline(const proto::Job& job, absl::Span<const Mesh> meshes) {
  const proto::Pipeline& pipeline = job.pipeline();
  ABSL_RETURN_IF_ERROR(ValidateCounts(job));
  ABSL_ASSIGN_OR_RETURN(const int64_t workers, SizeOfAxis(pipeline.axis(), meshes));
  ABSL_RETURN_IF_ERROR(ValidateSize(job, meshes, workers));
  if (workers > 1) ABSL_RETURN_IF_ERROR(CheckSplitsNothing(job, pipeline.axis()));
  for (const proto::ModuleSettings& module : job.modules()) {
    // A search chooses the axis and the number of stages.
    if (module.has_stage() && !job.has_search()) {
      ABSL_RETURN_IF_ERROR(ValidateStage(module, pipeline, workers));
    }
    if (module.has_mesh()) ABSL_RETURN_IF_ERROR(ValidateMesh(module, pipeline, meshes));
  }
  return absl::OkStatus();
}

}  // namespace apcc
