#include "passes/support/job_option.h"

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "passes/support/cluster_option.h"

namespace apcc {

std::string JobToOption(proto::Job job) {
  // The IR has only the first stage of a mesh that holds a pipeline.
  if (job.pipeline().axis().empty()) job.clear_meshes();
  job.clear_shard();
  job.clear_ops();
  std::string text;
  CHECK(google::protobuf::TextFormat::PrintToString(job, &text));
  return text;
}

std::optional<proto::Job> JobFromOption(std::string_view text, mlir::Operation* program) {
  proto::Job job;
  if (google::protobuf::TextFormat::ParseFromString(text, &job)) return job;
  program->emitError("the job option is no Job");
  return std::nullopt;
}

std::optional<Cluster> ClusterFromOption(std::string_view text, mlir::Operation* program) {
  absl::StatusOr<Cluster> cluster = ClusterFromOption(text);
  if (cluster.ok()) return *std::move(cluster);
  program->emitError(cluster.status().message());
  return std::nullopt;
}

}  // namespace apcc
