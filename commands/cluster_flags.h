// The flags that say which cluster a plan is priced for.
#ifndef APCC_COMMANDS_CLUSTER_FLAGS_H_
#define APCC_COMMANDS_CLUSTER_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "commands/flag.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"

namespace apcc::cli {

class ClusterFlags {
 public:
  // `default_cluster` is for the help.
  FlagGroup Declare(std::string_view default_cluster);
  void Apply(proto::Job& job) const;
  // The one that the plan was compiled for, as the flags change it.
  absl::StatusOr<Cluster> ClusterFor(const plan::Plan& plan) const;
  // A preset or a path. Empty by default.
  const std::string& name() const { return cluster_; }

 private:
  std::string cluster_;
  std::optional<int64_t> memory_bytes_;
  std::optional<double> network_gbps_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_CLUSTER_FLAGS_H_
