// The job flags of micro-batches and pipelines.
#ifndef APCC_COMMANDS_PIPELINE_FLAGS_H_
#define APCC_COMMANDS_PIPELINE_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "commands/flag.h"
#include "proto/job.pb.h"

namespace apcc::cli {

class PipelineFlags {
 public:
  FlagGroup Declare();
  absl::Status Apply(proto::Job& job) const;

 private:
  absl::Status ApplyDimensions(proto::Job& job) const;
  absl::Status ApplyStages(proto::Job& job) const;

  std::optional<int64_t> microbatches_;
  std::vector<std::string> dimensions_;
  bool own_statistics_ = false;
  std::string axis_;
  std::optional<proto::Pipeline::Schedule> schedule_;
  std::optional<int64_t> virtual_stages_;
  std::vector<std::string> stages_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_PIPELINE_FLAGS_H_
