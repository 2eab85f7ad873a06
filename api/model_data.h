// What stands behind a Model and a Job.
#ifndef APCC_API_MODEL_DATA_H_
#define APCC_API_MODEL_DATA_H_

#include "apcc/job.h"
#include "apcc/model.h"
#include "compiler/import/model_file.h"
#include "proto/job.pb.h"

namespace apcc::api {

struct Model::Data {
  ImportedModel imported;
};

struct Job::Data {
  proto::Job message;
};

}  // namespace apcc::api

#endif  // APCC_API_MODEL_DATA_H_
