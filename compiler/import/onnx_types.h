// ONNX's numbers for element types, which files and the attributes of operators both use.
#ifndef APCC_COMPILER_IMPORT_ONNX_TYPES_H_
#define APCC_COMPILER_IMPORT_ONNX_TYPES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/layout/element_type.h"

namespace apcc {

absl::StatusOr<ElementType> ElementTypeFromOnnx(int64_t data_type);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ONNX_TYPES_H_
