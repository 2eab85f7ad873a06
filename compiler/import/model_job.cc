#include "compiler/import/model_job.h"

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"

namespace apcc {

absl::StatusOr<proto::Job> JobForModel(const ImportedModel& model, proto::Job job,
                                       std::vector<std::string>& notes) {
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
