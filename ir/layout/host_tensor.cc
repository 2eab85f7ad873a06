#include "ir/layout/host_tensor.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace apcc {

HostTensor HostTensor::Zeros(ElementType type, absl::Span<const int64_t> shape) {
  HostTensor tensor{type, Shape(shape.begin(), shape.end())};
  if (IsFloat(type)) {
    tensor.floats.resize(tensor.size());
  } else {
    tensor.ints.resize(tensor.size());
  }
  return tensor;
}

HostTensor HostTensor::Lowest(ElementType type, absl::Span<const int64_t> shape) {
  HostTensor tensor = Zeros(type, shape);
  std::ranges::fill(tensor.floats, -std::numeric_limits<double>::infinity());
  if (!IsUnsigned(type) && type != proto::BOOL) {
    std::ranges::fill(tensor.ints,
                      std::numeric_limits<int64_t>::min() >> (64 - 8 * ByteWidth(type)));
  }
  return tensor;
}

HostTensor HostTensor::FromBytes(ElementType type, absl::Span<const int64_t> shape,
                                 std::string_view bytes) {
  HostTensor tensor = Zeros(type, shape);
  const size_t step = std::ssize(bytes) == ByteWidth(type) ? 0 : ByteWidth(type);
  for (size_t i = 0; i < tensor.floats.size(); ++i) {
    tensor.floats[i] = LoadDouble(type, &bytes[i * step]);
  }
  for (size_t i = 0; i < tensor.ints.size(); ++i) tensor.ints[i] = LoadInt(type, &bytes[i * step]);
  return tensor;
}

std::string HostTensor::ToBytes() const {
  const size_t width = ByteWidth(type);
  std::string bytes(size() * width, '\0');
  for (size_t i = 0; i < floats.size(); ++i) StoreDouble(type, floats[i], &bytes[i * width]);
  for (size_t i = 0; i < ints.size(); ++i) StoreInt(type, ints[i], &bytes[i * width]);
  return bytes;
}

HostTensor HostTensor::Strided(absl::Span<const int64_t> result, absl::Span<const int64_t> strides,
                               int64_t offset) const {
  HostTensor tensor = Zeros(type, result);
  // A broadcast scalar, of which an optimizer's update has many.
  if (!tensor.floats.empty() && std::ranges::all_of(strides, std::logical_not())) {
    std::ranges::fill(tensor.floats, floats[offset]);
    return tensor;
  }
  Shape index(result.size());
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    tensor.CopyElement(i, *this, offset);
    for (size_t d = result.size(); d-- > 0;) {
      offset += strides[d];
      if (++index[d] < result[d]) break;
      offset -= strides[d] * result[d];
      index[d] = 0;
    }
  }
  return tensor;
}

HostTensor HostTensor::Transposed(absl::Span<const int64_t> order) const {
  const Shape dense = DenseStrides(shape);
  Shape result;
  Shape strides;
  for (int64_t d : order) {
    result.push_back(shape[d]);
    strides.push_back(dense[d]);
  }
  return Strided(result, strides);
}

}  // namespace apcc
