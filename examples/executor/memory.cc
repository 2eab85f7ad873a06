#include "examples/executor/memory.h"

#include <numeric>

namespace executor {
namespace {

// Calls `function` with a value of the C++ type.
template <typename Function>
auto WithType(DLDataType type, Function function) {
  if (type.code == kDLFloat) return type.bits == 32 ? function(float{}) : function(double{});
  if (type.code == kDLInt) return type.bits == 32 ? function(int32_t{}) : function(int64_t{});
  return function(bool{});
}

}  // namespace

void ForEachIndex(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (int64_t left = CountOf(shape); left > 0; --left) {
    visit(index);
    for (size_t d = shape.size(); d-- > 0 && ++index[d] == shape[d];) index[d] = 0;
  }
}

int64_t CountOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

bool IsSupported(DLDataType type) {
  return type.code == kDLBool ||
         ((type.code == kDLFloat || type.code == kDLInt) && type.bits >= 32);
}

double Rounded(DLDataType type, double value) {
  return WithType(type, [&](auto zero) -> double { return static_cast<decltype(zero)>(value); });
}

Array::Array(char* arena, const apcc::api::Buffer& buffer, const apcc::api::View& view, int slot)
    : first_(arena + buffer.OffsetFor(slot) + view.offset * (view.type.bits / 8)), view_(&view) {}

double Array::Get(int64_t offset) const {
  return WithType(view_->type, [&](auto zero) -> double {
    return *reinterpret_cast<const decltype(zero)*>(bytes(offset));
  });
}

void Array::Set(int64_t offset, double value) const {
  WithType(view_->type, [&](auto zero) {
    *reinterpret_cast<decltype(zero)*>(bytes(offset)) = static_cast<decltype(zero)>(value);
  });
}

int64_t Array::OffsetOf(const Shape& index) const {
  return std::inner_product(index.begin(), index.end(), view_->strides.begin(), int64_t{0});
}

}  // namespace executor
