// The flags that describe a job, and how they override a job file.
#ifndef APCC_COMMANDS_JOB_FLAGS_H_
#define APCC_COMMANDS_JOB_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/flag.h"
#include "commands/pipeline_flags.h"
#include "commands/savings_flags.h"
#include "commands/training_flags.h"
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

class JobFlags {
 public:
  std::vector<FlagGroup> Declare();
  // The job file, if there is one, with the flags applied. It is valid.
  absl::StatusOr<proto::Job> Job() const;
  // Only applies the flags other than --job.
  absl::Status Apply(proto::Job& job) const;
  // As if --auto were given.
  void AlwaysSearch() { search_ = true; }
  const std::string& job_path() const { return job_path_; }

 private:
  absl::Status ApplyDims(proto::Job& job) const;
  absl::Status ApplyMesh(proto::Job& job) const;
  absl::Status ApplyShards(proto::Job& job) const;
  absl::Status ApplyAttention(proto::Job& job) const;
  absl::Status ApplyParameters(proto::Job& job) const;

  std::string job_path_;
  std::vector<std::string> dims_;
  std::string mesh_;
  std::vector<std::string> shards_;
  std::string sequence_parallel_;
  std::string attention_;
  std::optional<int64_t> bucket_bytes_;
  bool no_overlap_ = false;
  bool no_fusion_ = false;
  std::vector<std::string> decomposed_;
  bool search_ = false;
  std::optional<double> search_seconds_;

  std::vector<std::string> parameters_;
  std::vector<std::string> initializers_;
  std::vector<std::string> keep_outputs_;

  TrainingFlags training_;
  SavingsFlags savings_;
  PipelineFlags pipeline_;
  ClusterFlags cluster_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_JOB_FLAGS_H_
