// ValidateJob, and those of its checks that have no file of their own.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/job/job.h"
#include "compiler/job/validate_limits.h"
#include "compiler/job/validate_pipeline.h"
#include "compiler/job/validate_savings.h"
#include "compiler/job/validate_training.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

absl::Status ValidateDims(const proto::Job& job) {
  // A map has no fixed order, and the error should not vary.
  std::vector<std::pair<std::string, int64_t>> dims(job.dims().begin(), job.dims().end());
  std::ranges::sort(dims);
  for (const auto& [name, size] : dims) {
    if (size < 1) {
      return Invalid("dimension ", Quoted(name), " is bound to ", size, "; it must be at least 1");
    }
  }
  return absl::OkStatus();
}

template <typename Annotations>
absl::Status ValidateAnnotations(const Annotations& annotations,
                                 absl::Span<const std::string> meshes) {
  for (const auto& annotation : annotations) {
    if (annotation.pattern().empty()) {
      return Invalid("an annotation has no pattern; give a name, or a glob such as '*.weight'");
    }
    if (!annotation.mesh().empty() && std::ranges::count(meshes, annotation.mesh()) == 0) {
      return Invalid("the annotation of ", Quoted(annotation.pattern()), " names the mesh ",
                     Quoted(annotation.mesh()), ", which the job does not have",
                     DidYouMean(annotation.mesh(), meshes));
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateSequenceAxis(const std::string& axis, absl::Span<const Mesh> meshes) {
  std::vector<std::string> names;
  for (const Mesh& mesh : meshes) {
    for (const Mesh::Axis& each : mesh.axes()) names.push_back(each.name);
  }
  if (axis.empty() || std::ranges::count(names, axis) > 0) return absl::OkStatus();
  return Invalid("--sequence-parallel names the axis ", Quoted(axis), ", which no mesh has",
                 names.empty() ? "; add it with --mesh" : DidYouMean(axis, names));
}

absl::Status ValidatePatterns(const proto::Job& job) {
  for (const auto& [flag, patterns] : {std::pair{"--parameters", &job.parameters()},
                                       {"--stop-gradient", &job.stop_gradient()},
                                       {"--freeze", &job.freeze()},
                                       {"--train-only", &job.train_only()},
                                       {"--keep-output", &job.keep_outputs()}}) {
    if (std::ranges::count(*patterns, "") == 0) continue;
    return Invalid("a pattern of ", flag, " is empty; give a name, or a glob such as '*.weight'");
  }
  return absl::OkStatus();
}

absl::Status ValidateInitializer(const proto::Initializer& initializer) {
  if (initializer.pattern().empty()) {
    return Invalid("an initializer has no pattern; give a name, or a glob such as '*.weight'");
  }
  const std::string what = absl::StrCat("the initializer of ", Quoted(initializer.pattern()));
  const proto::TensorSource& source = initializer.source();
  if (source.is_default() || !(source.has_fill() || source.has_normal() || source.has_uniform())) {
    return Invalid(what, " must be one of `fill`, `normal` and `uniform`, and nothing else");
  }
  const double width = source.uniform().high() - source.uniform().low();
  if (!std::isfinite(source.fill() + source.normal().mean() + source.normal().stddev() + width)) {
    return Invalid(what, " has a number that is not finite");
  }
  if (source.normal().stddev() < 0) return Invalid(what, " has a negative standard deviation");
  if (width < 0) return Invalid(what, " has its bounds the wrong way round; give the lower first");
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateJob(const proto::Job& job) {
  if (job.format_version() < 0 || job.format_version() > kJobFormatVersion) {
    return Invalid("the Job is of format version ", job.format_version(),
                   "; this apcc reads up to ", kJobFormatVersion);
  }
  ABSL_RETURN_IF_ERROR(ValidateDims(job));
  ABSL_RETURN_IF_ERROR(ValidateLimits(job));
  ABSL_RETURN_IF_ERROR(ValidateTraining(job));
  ABSL_RETURN_IF_ERROR(ValidateSavings(job));
  ABSL_RETURN_IF_ERROR(ValidatePatterns(job));
  for (const proto::Initializer& initializer : job.initializers()) {
    ABSL_RETURN_IF_ERROR(ValidateInitializer(initializer));
  }
  if (!proto::Job::Attention_IsValid(job.attention())) {
    return Invalid("`attention` is ", job.attention(), "; it must be FUSED or UNFUSED");
  }
  for (const std::string& composite : job.decompose()) {
    if (composite == "attention" || composite == "routed_matmul") continue;
    return Invalid("--decompose names ", Quoted(composite),
                   "; it must be attention or routed_matmul. Other composites always are");
  }
  if (job.search().has_seconds() && !(job.search().seconds() > 0)) {
    return Invalid("--search-seconds is ", job.search().seconds(), "; it must be positive");
  }
  // The search will make the mesh, with the axes that the job names.
  if (job.has_search() && job.meshes().empty()) return ValidateCounts(job);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Mesh> meshes, MeshesOf(job));
  ABSL_RETURN_IF_ERROR(ValidateSequenceAxis(job.sequence_parallel(), meshes));
  ABSL_RETURN_IF_ERROR(ValidatePipeline(job, meshes));
  std::vector<std::string> names;
  names.reserve(meshes.size());
  for (const Mesh& mesh : meshes) names.push_back(mesh.name());
  ABSL_RETURN_IF_ERROR(ValidateAnnotations(job.shard(), names));
  return ValidateAnnotations(job.ops(), names);
}

}  // namespace apcc
