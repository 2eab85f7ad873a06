// The tensors that a step takes.
//
//   const Inputs inputs = {{"x", TensorRef(x.data(), {8, 16})}, {"labels", labels}};
#ifndef APCC_INPUTS_H_
#define APCC_INPUTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "apcc/tensor.h"

namespace apcc::api {

// A DLTensor that keeps a TensorRef's shape, or a temporary Tensor, alive. All else that it points
// to stays the caller's.
class InputTensor : public DLTensor {
 public:
  InputTensor() : InputTensor(nullptr, {kDLCPU, 0}, 0, kF32, nullptr) {}
  // DLTensor's fields, in its order.
  InputTensor(void* values, DLDevice place, int32_t rank, DLDataType type, int64_t* sizes,
              int64_t* steps = nullptr, uint64_t offset = 0)
      : DLTensor{values, place, rank, type, sizes, steps, offset} {}

  template <typename T, typename Plain = std::decay_t<T>,
            typename = std::enable_if_t<std::is_convertible_v<T, DLTensor> &&
                                        !std::is_same_v<Plain, InputTensor>>>
  // NOLINTNEXTLINE(google-explicit-constructor,bugprone-forwarding-reference-overload)
  InputTensor(T&& source) : InputTensor() {
    DLTensor& view = *this;
    if constexpr (std::is_same_v<Plain, TensorRef> ||
                  (std::is_same_v<Plain, Tensor> && !std::is_lvalue_reference_v<T>)) {
      const auto kept = std::make_shared<const Plain>(std::forward<T>(source));
      view = *kept;
      owner_ = kept;
    } else {
      view = std::forward<T>(source);
    }
  }

 private:
  std::shared_ptr<const void> owner_;
};

// Whole tensors by name, with any strides on the host, or dense on a GPU.
class Inputs : public std::map<std::string, InputTensor> {
 public:
  using map::map;
  Inputs() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a step takes such a map too.
  Inputs(const std::map<std::string, DLTensor>& tensors) : map(tensors.begin(), tensors.end()) {}
};

}  // namespace apcc::api

#endif  // APCC_INPUTS_H_
