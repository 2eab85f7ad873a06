// Tensors cross the API as DLPack's DLTensor. These two classes make one.
//
//   std::vector<float> x(8 * 16);
//   session.Step({{"x", TensorRef(x.data(), {8, 16})}});
#ifndef APCC_TENSOR_H_
#define APCC_TENSOR_H_

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "dlpack/dlpack.h"

namespace apcc::api {

using Shape = std::vector<int64_t>;

template <typename T>
constexpr DLDataType DataTypeOf() {
  static_assert(std::is_arithmetic_v<T>);
  constexpr DLDataTypeCode kInteger = std::is_signed_v<T> ? kDLInt : kDLUInt;
  constexpr DLDataTypeCode kNumber = std::is_floating_point_v<T> ? kDLFloat : kInteger;
  return {static_cast<uint8_t>(std::is_same_v<T, bool> ? kDLBool : kNumber), 8 * sizeof(T), 1};
}

inline constexpr DLDataType kF16 = {kDLFloat, 16, 1};
inline constexpr DLDataType kBf16 = {kDLBfloat, 16, 1};
inline constexpr DLDataType kF32 = DataTypeOf<float>();
inline constexpr DLDataType kF64 = DataTypeOf<double>();
inline constexpr DLDataType kI32 = DataTypeOf<int32_t>();
inline constexpr DLDataType kI64 = DataTypeOf<int64_t>();
inline constexpr DLDataType kBool = DataTypeOf<bool>();

// The caller's own row-major array on the host. The DLTensor lasts as long as this and the array.
class TensorRef {
 public:
  TensorRef(void* data, DLDataType type, Shape shape)
      : data_(data), type_(type), shape_(std::move(shape)) {}
  template <typename T>
  TensorRef(T* data, Shape shape)
      : TensorRef(const_cast<std::remove_const_t<T>*>(data), DataTypeOf<std::remove_const_t<T>>(),
                  std::move(shape)) {}

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for one.
  operator DLTensor() const {
    return {data_,
            {kDLCPU, 0},
            static_cast<int32_t>(shape_.size()),
            type_,
            const_cast<int64_t*>(shape_.data()),
            nullptr,
            0};
  }

 private:
  void* data_;
  DLDataType type_;
  Shape shape_;
};

// A row-major array on the host, with its own memory.
struct Tensor {
  DLDataType type = kF32;
  Shape shape;
  std::string bytes;

  // `T` must be the elements' type.
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes.data());
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for one.
  operator DLTensor() const {
    return {const_cast<char*>(bytes.data()),
            {kDLCPU, 0},
            static_cast<int32_t>(shape.size()),
            type,
            const_cast<int64_t*>(shape.data()),
            nullptr,
            0};
  }
};

}  // namespace apcc::api

#endif  // APCC_TENSOR_H_
