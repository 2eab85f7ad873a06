// Facts about element types, and single elements in memory.
#ifndef APCC_IR_LAYOUT_ELEMENT_TYPE_H_
#define APCC_IR_LAYOUT_ELEMENT_TYPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "proto/scalar.pb.h"

namespace apcc {

using ElementType = proto::ElementType;
using Shape = absl::InlinedVector<int64_t, 4>;

// 0 for a value that names no type.
int64_t ByteWidth(ElementType type);
constexpr bool IsFloat(ElementType type) {
  return type == proto::F32 || type == proto::F64 || type == proto::F16 || type == proto::BF16;
}
bool IsUnsigned(ElementType type);
// "f32", "i64", "bool".
std::string TypeName(ElementType type);
// "f32[4,3]".
std::string TypeName(ElementType type, absl::Span<const int64_t> shape);

int64_t ElementCount(absl::Span<const int64_t> shape);
// The strides of a dense row-major array.
Shape DenseStrides(absl::Span<const int64_t> shape);

// Read and write one element, converting as ScalarFunction's CONVERT does. Not for inner loops.
double LoadDouble(ElementType type, const void* element);
int64_t LoadInt(ElementType type, const void* element);
void StoreDouble(ElementType type, double value, void* element);
void StoreInt(ElementType type, int64_t value, void* element);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_ELEMENT_TYPE_H_
