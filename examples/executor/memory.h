// A rank's arena, seen through views. Every element is read and written as a double.
#ifndef APCC_EXAMPLES_EXECUTOR_MEMORY_H_
#define APCC_EXAMPLES_EXECUTOR_MEMORY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "apcc/rank_program.h"

namespace executor {

using apcc::api::Shape;

// Visits every index of `shape`, in row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const Shape&)>& visit);
int64_t CountOf(const Shape& shape);
// Whether an Array can hold it: f32, f64, i32, i64 or bool.
bool IsSupported(DLDataType type);
// What `value` becomes in that type.
double Rounded(DLDataType type, double value);

// A view, bound to its address.
class Array {
 public:
  Array(char* arena, const apcc::api::Buffer& buffer, const apcc::api::View& view, int slot);

  const Shape& shape() const { return view_->shape; }
  int64_t width() const { return view_->type.bits / 8; }
  // For a dense view: its elements from this one on.
  char* bytes(int64_t first = 0) const { return first_ + first * width(); }

  double Get(int64_t offset) const;
  void Set(int64_t offset, double value) const;
  int64_t OffsetOf(const Shape& index) const;

 private:
  char* first_;
  const apcc::api::View* view_;
};

// An instruction's views, in one call.
struct Operands {
  std::vector<Array> in;
  std::vector<Array> out;
};

}  // namespace executor

#endif  // APCC_EXAMPLES_EXECUTOR_MEMORY_H_
