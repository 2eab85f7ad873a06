#include "compiler/job/job.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "compiler/job/validate_limits.h"
#include "ir/cluster/cpu_costs.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/mesh_limits.h"
#include "support/errors.h"
#include "support/file_limit.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

constexpr FileLimit kFileLimit = {"a job or a cluster", 32 << 20};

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
  ABSL_RETURN_IF_ERROR(ReadProtoFileWithin(text, kFileLimit, kClusterFormatVersion, message));
  if (message.name().empty()) message.set_name(std::filesystem::path(text).stem().string());
  absl::StatusOr<Cluster> cluster = Cluster::Create(std::move(message));
  if (!cluster.ok()) return Invalid(text, ": ", cluster.status().message());
  return cluster;
}

}  // namespace

absl::StatusOr<proto::Job> ReadJob(const std::string& path) {
  proto::Job job;
  ABSL_RETURN_IF_ERROR(ReadProtoFileWithin(path, kFileLimit, kJobFormatVersion, job));
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (NamesClusterFile(job.cluster(), folder)) job.set_cluster((folder / job.cluster()).string());
  return job;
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
