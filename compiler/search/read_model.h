// Imports a program, and describes its forward pass to the search.
#ifndef APCC_COMPILER_SEARCH_READ_MODEL_H_
#define APCC_COMPILER_SEARCH_READ_MODEL_H_

#include "absl/status/statusor.h"
#include "compiler/search/model.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc::search {

// Its repeats are folded. The job need have no mesh for the axes that it names.
absl::StatusOr<Model> ReadSearchModel(const proto::Program& program, const proto::Job& given);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_READ_MODEL_H_
