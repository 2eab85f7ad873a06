// The flags that describe a job, and how they override a job file.
#ifndef APCC_COMMANDS_JOB_FLAGS_H_
#define APCC_COMMANDS_JOB_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/cluster_flags.h"
#include "commands/flag.h"
#include "commands/pipeline_flags.h"
#include "commands/savings_flags.h"
#include "commands/training_flags.h"
#include "proto/job.pb.h"

namespace apcc::cli {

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
