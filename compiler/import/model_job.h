// Adds to a job what the model's file says about its training and its layout.
#ifndef APCC_COMPILER_IMPORT_MODEL_JOB_H_
#define APCC_COMPILER_IMPORT_MODEL_JOB_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"
#include "proto/job.pb.h"

namespace apcc {

// Fails if the job would train a model that cannot be. Adds what the user should know to `notes`.
absl::StatusOr<proto::Job> JobForModel(const ImportedModel& model, proto::Job job,
                                       std::vector<std::string>& notes);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_MODEL_JOB_H_
