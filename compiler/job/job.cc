#include "compiler/job/job.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/job/invalid.h"
#include "compiler/job/validate_pipeline.h"
#include "compiler/job/validate_savings.h"
#include "compiler/job/validate_training.h"
#include "ir/cluster/cpu_costs.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/mesh_limits.h"
#include "support/file_limit.h"
#include "support/foreign_file.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

constexpr double kBytesPerGigabit = 1e9 / 8;
constexpr FileLimit kFileLimit = {"a job or a cluster", 32 << 20};

absl::Status ReadSettings(const std::string& path, int newest_version,
                          google::protobuf::Message& message) {
  ABSL_RETURN_IF_ERROR(RefuseForeignFile(
      path, FirstBytesOf(path), absl::StrCat("expected a ", message.GetDescriptor()->name())));
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFileWithin(path, kFileLimit));
  return ParseProtoFile(bytes, path, newest_version, message);
}

// A preset wins over a file of the same name, so that a job means the same in every folder.
bool NamesClusterFile(std::string_view text, const std::filesystem::path& folder) {
  if (text.find_first_of("/.") != std::string_view::npos) return true;
  std::error_code ignored;
  return !text.empty() && !Cluster::Preset(text, /*ranks=*/1).ok() &&
         std::filesystem::exists(folder / text, ignored);
}

absl::StatusOr<Cluster> NamedCluster(const proto::Job& job, int64_t ranks) {
  if (job.has_custom_cluster()) return Cluster::Create(job.custom_cluster());
  const std::string text(job.has_cluster() ? job.cluster() : "cpu");
  if (!NamesClusterFile(text, ".")) return Cluster::Preset(text, ranks);
  proto::Cluster message;
  ABSL_RETURN_IF_ERROR(ReadSettings(text, kClusterFormatVersion, message));
  if (message.name().empty()) message.set_name(std::filesystem::path(text).stem().string());
  absl::StatusOr<Cluster> cluster = Cluster::Create(std::move(message));
  if (!cluster.ok()) return Invalid(text, ": ", cluster.status().message());
  return cluster;
}

absl::Status ValidateLimits(const proto::Job& job) {
  if (job.has_memory_bytes() && job.memory_bytes() < 1) {
    return Invalid("the memory limit is ", job.memory_bytes(), " bytes; it must be positive");
  }
  if (job.has_bucket_bytes() && job.bucket_bytes() < 0) {
    return Invalid("the bucket size is ", job.bucket_bytes(), " bytes; it cannot be negative");
  }
  if (job.has_network_gbps() &&
      !(job.network_gbps() > 0 && std::isfinite(job.network_gbps() * kBytesPerGigabit))) {
    return Invalid("the network bandwidth is ", job.network_gbps(),
                   " Gb/s; it must be positive and finite");
  }
  return absl::OkStatus();
}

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

absl::StatusOr<proto::Job> ReadJob(const std::string& path) {
  proto::Job job;
  ABSL_RETURN_IF_ERROR(ReadSettings(path, kJobFormatVersion, job));
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (NamesClusterFile(job.cluster(), folder)) job.set_cluster((folder / job.cluster()).string());
  return job;
}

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

absl::StatusOr<std::vector<Mesh>> MeshesOf(const proto::Job& job) {
  if (job.meshes().empty()) return std::vector<Mesh>(1);
  ABSL_RETURN_IF_ERROR(CheckMeshLimits(job.meshes()));
  std::vector<Mesh> meshes;
  absl::flat_hash_set<std::string> names;
  std::vector<bool> used;
  for (const proto::Mesh& message : job.meshes()) {
    ABSL_ASSIGN_OR_RETURN(Mesh mesh, MeshFromProto(message));
    if (!names.insert(mesh.name()).second) {
      return Invalid("two meshes are named ", Quoted(mesh.name()), "; give each a name of its own");
    }
    used.resize(std::max<size_t>(used.size(), std::ranges::max(mesh.ranks()) + 1));
    for (const int64_t rank : mesh.ranks()) used[rank] = true;
    meshes.push_back(std::move(mesh));
  }
  for (size_t rank = 0; rank < used.size(); ++rank) {
    if (used[rank]) continue;
    return Invalid("rank ", rank, " is in no mesh, though rank ", used.size() - 1,
                   " is; number the ranks from 0 and leave none out");
  }
  return meshes;
}

absl::StatusOr<Cluster> ClusterOf(const proto::Job& job, int64_t ranks) {
  ABSL_RETURN_IF_ERROR(ValidateLimits(job));
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, NamedCluster(job, ranks));
  proto::Cluster message = cluster.message();
  ShareHostAmong(ranks, message);
  if (cluster.nodes() * message.devices_per_node() < ranks) {
    return Invalid("the job has ", ranks, " ranks, but the cluster ", Quoted(message.name()),
                   " has only ", cluster.nodes(), "x", message.devices_per_node(),
                   " devices; give a larger --cluster or a smaller --mesh");
  }
  if (job.has_memory_bytes()) message.mutable_device()->set_memory_bytes(job.memory_bytes());
  if (job.has_network_gbps()) {
    message.mutable_network()->set_bytes_per_second(job.network_gbps() * kBytesPerGigabit);
  }
  for (proto::NodeGroup& group : *message.mutable_more_nodes()) {
    if (job.has_memory_bytes() && group.has_device()) {
      group.mutable_device()->set_memory_bytes(job.memory_bytes());
    }
    if (job.has_network_gbps() && group.has_network()) {
      group.mutable_network()->set_bytes_per_second(message.network().bytes_per_second());
    }
  }
  return Cluster::Create(std::move(message));
}

proto::Job WithClusterFileInlined(proto::Job job, const proto::Cluster& cluster) {
  if (job.has_cluster() && !Cluster::Preset(job.cluster(), /*ranks=*/1).ok()) {
    *job.mutable_custom_cluster() = cluster;
  }
  return job;
}

}  // namespace apcc
