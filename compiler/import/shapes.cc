#include "compiler/import/shapes.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/weights_file.h"
#include "support/errors.h"

namespace apcc {

std::string ListText(ArrayRef<int64_t> values) {
  return absl::StrCat("[", absl::StrJoin(values, ","), "]");
}

absl::Status CheckShape(ElementType type, ArrayRef<int64_t> shape) {
  constexpr size_t kMaxRank = 16;
  if (shape.size() > kMaxRank) {
    return absl::UnimplementedError(
        absl::StrCat("a tensor has ", shape.size(), " dimensions; the limit is ", kMaxRank));
  }
  return TensorBytes(type, shape).status();
}

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return Invalid("there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<Dims> ResolveAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Dims dims;
  for (int64_t axis : axes) {
    ABSL_ASSIGN_OR_RETURN(const int64_t dim, ResolveAxis(axis, rank));
    if (llvm::is_contained(dims, dim)) return Invalid("the axis ", dim, " is named twice");
    dims.push_back(dim);
  }
  return dims;
}

Dims AxisToEnd(int64_t axis, int64_t rank) {
  Dims order = OtherDims(rank, axis);
  order.push_back(axis);
  return order;
}

Dims AxisFromEnd(int64_t axis, int64_t rank) {
  Dims order = OtherDims(rank, rank - 1);
  order.insert(order.begin() + axis, rank - 1);
  return order;
}

Dims WithSize(ArrayRef<int64_t> shape, int64_t axis, int64_t size) {
  Dims result(shape);
  result[axis] = size;
  return result;
}

absl::StatusOr<Dims> BroadcastShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  const bool a_is_longer = a.size() >= b.size();
  Dims shape(a_is_longer ? a : b);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(a_is_longer ? b : a))) {
    if (size == 1) size = other;
    if (other != 1 && other != size) {
      return Invalid("the shapes ", ListText(a), " and ", ListText(b), " do not broadcast");
    }
  }
  return shape;
}

}  // namespace apcc
