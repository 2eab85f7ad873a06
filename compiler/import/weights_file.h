// Finds the files in which a model keeps its weights.
#ifndef APCC_COMPILER_IMPORT_WEIGHTS_FILE_H_
#define APCC_COMPILER_IMPORT_WEIGHTS_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "proto/tensor.pb.h"

namespace apcc {

// Fails if a size is negative, or the tensor is too large to address.
absl::StatusOr<int64_t> TensorBytes(ElementType type, absl::Span<const int64_t> shape);

// The `bytes` at `offset` in `location`, which is relative to the folder of `model_path`. The file
// must exist, be long enough, and lie within that folder: a model from elsewhere must not be able
// to read any file that it likes.
absl::StatusOr<proto::FileRange> LocateWeights(const std::string& model_path,
                                               const std::string& location, int64_t offset,
                                               int64_t bytes);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_WEIGHTS_FILE_H_
