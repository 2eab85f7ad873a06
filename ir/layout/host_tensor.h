// A whole tensor held at full precision: floats as double, the rest as int64.
// It is the value of the oracle and of constant folding.
#ifndef APCC_IR_LAYOUT_HOST_TENSOR_H_
#define APCC_IR_LAYOUT_HOST_TENSOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"

namespace apcc {

struct HostTensor {
  ElementType type = proto::F32;
  Shape shape;
  // Row-major. The one that `type` does not use is empty.
  std::vector<double> floats;
  std::vector<int64_t> ints;

  static HostTensor Zeros(ElementType type, absl::Span<const int64_t> shape);
  // Each element is the maximum of no values.
  static HostTensor Lowest(ElementType type, absl::Span<const int64_t> shape);
  // `bytes` holds every element, or one that fills the tensor.
  static HostTensor FromBytes(ElementType type, absl::Span<const int64_t> shape,
                              std::string_view bytes);
  // Rounds floats to `type`.
  std::string ToBytes() const;

  int64_t size() const { return ElementCount(shape); }
  double AsDouble(int64_t i) const {
    return IsFloat(type) ? floats[i] : static_cast<double>(ints[i]);
  }
  void CopyElement(int64_t i, const HostTensor& source, int64_t source_index) {
    if (floats.empty()) {
      ints[i] = source.ints[source_index];
    } else {
      floats[i] = source.floats[source_index];
    }
  }

  // The tensor of shape `result` whose element at index x is this one's at offset + x . strides.
  HostTensor Strided(absl::Span<const int64_t> result, absl::Span<const int64_t> strides,
                     int64_t offset = 0) const;
  // Result dimension d is this one's `order[d]`.
  HostTensor Transposed(absl::Span<const int64_t> order) const;
};

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_HOST_TENSOR_H_
