#include "compiler/import/model_job.h"

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"

namespace apcc {
namespace {

// Merging puts the job's annotations after the file's, and its settings in place of the file's. So
// the job wins wherever it says anything.
proto::Job OverLayout(proto::Job layout, const proto::Job& job) {
  if (job.zero().has_stage()) {
    google::protobuf::erase_if(*layout.mutable_modules(),
                               [](const auto& module) { return module.has_zero_stage(); });
  }
  if (!job.zero().axes().empty()) layout.mutable_zero()->clear_axes();
  // A table is written for one number of micro-batches, and for training or not.
  if (layout.has_pipeline() &&
      (job.has_pipeline() || job.has_microbatches() || !job.has_optimizer())) {
    layout.mutable_pipeline()->clear_table();
  }
  layout.MergeFrom(job);
  return layout;
}

}  // namespace

absl::StatusOr<proto::Job> JobForModel(const ImportedModel& model, proto::Job job,
                                       std::vector<std::string>& notes) {
  if (!model.layout.meshes().empty() && job.meshes().empty()) {
    notes.emplace_back(
        "the layout comes from the file's multi-device annotations; --mesh sets them aside");
    job = OverLayout(model.layout, job);
  } else if (!model.layout.meshes().empty()) {
    notes.emplace_back(
        "the file's multi-device annotations are set aside, since the job has a mesh of its own");
  }
  if (!job.has_optimizer()) return job;
  ABSL_RETURN_IF_ERROR(CheckTrainable(model, job));
  notes.insert(notes.end(), model.training_notes.begin(), model.training_notes.end());
  // A job that was exported from a plan has them already.
  const absl::flat_hash_set<std::string> listed(job.freeze().begin(), job.freeze().end());
  for (const std::string& name : model.frozen) {
    if (!listed.contains(name)) job.add_freeze(name);
  }
  return job;
}

}  // namespace apcc
