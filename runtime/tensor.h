// Whole tensors on the host, as the runtime takes and gives them: row-major and little-endian.
#ifndef APCC_RUNTIME_TENSOR_H_
#define APCC_RUNTIME_TENSOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "ir/layout/element_type.h"
#include "ir/layout/region.h"

namespace apcc::runtime {

struct TensorSpec {
  std::string name;
  ElementType type = proto::F32;
  Shape shape;

  int64_t bytes() const { return ElementCount(shape) * ByteWidth(type); }
};

// The bytes belong to someone else, and need not be aligned.
struct TensorView {
  ElementType type = proto::F32;
  Shape shape;
  std::string_view bytes;
};
using TensorViews = std::map<std::string, TensorView, std::less<>>;

struct Tensor {
  ElementType type = proto::F32;
  Shape shape;
  std::string bytes;

  TensorView view() const { return {type, shape, bytes}; }
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TENSOR_H_
