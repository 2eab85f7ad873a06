// An MLP whose first half runs on ranks 0 and 1, and its second on ranks 2 and 3.
#ifndef APCC_EXAMPLES_EXECUTOR_TWO_MESH_MLP_H_
#define APCC_EXAMPLES_EXECUTOR_TWO_MESH_MLP_H_

#include <map>
#include <string>

#include "apcc/job.h"
#include "apcc/model.h"

namespace executor {

absl::StatusOr<apcc::api::Model> TwoMeshMlp();
// Adam, without fusion.
absl::StatusOr<apcc::api::Job> TwoMeshJob();
std::map<std::string, apcc::api::Tensor> TwoMeshBatch();

}  // namespace executor

#endif  // APCC_EXAMPLES_EXECUTOR_TWO_MESH_MLP_H_
