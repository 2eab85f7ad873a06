// Limits on the size of a model as it is read. docs/limits.md lists them all.
#ifndef APCC_COMPILER_IMPORT_MODEL_LIMITS_H_
#define APCC_COMPILER_IMPORT_MODEL_LIMITS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace apcc {

inline constexpr int64_t kMaxNodes = int64_t{1} << 20;
// Of one tensor, and of a model's inputs, parameters and outputs together. It leaves room to add
// and to widen tensors without further checks.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 56;

absl::Status CheckNodeCount(int64_t nodes);
// Of an ONNX file or a Program in any encoding, without parsing it. Calls count as one node each.
int64_t CountNodes(std::string_view bytes);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_MODEL_LIMITS_H_
