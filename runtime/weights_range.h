// Finds the weights that a plan refers to, and notices if they are no longer those of its model.
#ifndef APCC_RUNTIME_WEIGHTS_RANGE_H_
#define APCC_RUNTIME_WEIGHTS_RANGE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "proto/tensor.pb.h"
#include "support/file.h"

namespace apcc::runtime {

// The file that holds the `bytes` of `range` as they were when the plan was compiled: the one at
// its path, or else that of the same name in `fallback_folder`, unless that is empty.
absl::StatusOr<MappedFile> OpenWeightsRange(const proto::FileRange& range, int64_t bytes,
                                            const std::string& fallback_folder);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_WEIGHTS_RANGE_H_
