#include "commands/cluster_flags.h"

#include "absl/strings/str_cat.h"
#include "compiler/job/job.h"

namespace apcc::cli {

FlagGroup ClusterFlags::Declare(std::string_view default_cluster) {
  return {"CLUSTER",
          {TextFlag({"--cluster", "CLUSTER",
                     absl::StrCat("What to price the plan for: PRESET:NODESxDEVICES, or a Cluster "
                                  "file. Presets: a100-40g, a100, h100, h200, b200, cpu. Default: ",
                                  default_cluster)},
                    cluster_),
           SizeFlag({"--memory", "SIZE", "The memory of a device, as in 60GiB"}, memory_bytes_),
           NumberFlag({"--network-gbps", "N", "The network bandwidth of a node, in Gb/s"},
                      network_gbps_)}};
}

void ClusterFlags::Apply(proto::Job& job) const {
  if (!cluster_.empty()) job.set_cluster(cluster_);
  if (memory_bytes_) job.set_memory_bytes(*memory_bytes_);
  if (network_gbps_) job.set_network_gbps(*network_gbps_);
}

absl::StatusOr<Cluster> ClusterFlags::ClusterFor(const plan::Plan& plan) const {
  // Not the plan's job: its cluster file may be gone, and its limits were for that cluster.
  proto::Job job;
  *job.mutable_custom_cluster() = plan.message().cluster();
  Apply(job);
  return ClusterOf(job, plan.world_size());
}

}  // namespace apcc::cli
