// Shapes and axes by ONNX's rules, checked.
#ifndef APCC_COMPILER_IMPORT_SHAPES_H_
#define APCC_COMPILER_IMPORT_SHAPES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "ir/dialect/builder.h"

namespace apcc {

using Dims = SmallVector<int64_t>;

// "[4,3]".
std::string ListText(ArrayRef<int64_t> values);

// Fails unless apcc can hold such a tensor. Sizes that pass can be added without overflow.
absl::Status CheckShape(ElementType type, ArrayRef<int64_t> shape);

// Negative axes count from the end. No two may be the same.
absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank);
absl::StatusOr<Dims> ResolveAxes(ArrayRef<int64_t> axes, int64_t rank);
// The order that moves `axis` to the end, and the one that moves it back.
Dims AxisToEnd(int64_t axis, int64_t rank);
Dims AxisFromEnd(int64_t axis, int64_t rank);

Dims WithSize(ArrayRef<int64_t> shape, int64_t axis, int64_t size);

// By NumPy's rule.
absl::StatusOr<Dims> BroadcastShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_SHAPES_H_
