#include "compiler/import/node_lowering.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "compiler/import/weights_file.h"
#include "ir/dialect/interpreter.h"
#include "ir/layout/literal.h"

namespace apcc {

absl::StatusOr<HostTensor> NodeLowering::Known(size_t index, std::string_view what) const {
  absl::StatusOr<HostTensor> values = EvaluateConstant(input(index));
  if (values.ok()) return values;
  return Invalid("the input '", what, "' must be a constant, but ", values.status().message());
}

absl::StatusOr<HostTensor> NodeLowering::KnownScalar(size_t index, std::string_view what) const {
  if (TypeOf(input(index)).getNumElements() != 1) {
    return Invalid("the input '", what, "' must be a single value");
  }
  return Known(index, what);
}

absl::StatusOr<int64_t> NodeLowering::KnownInt(size_t index, std::string_view what) const {
  ABSL_ASSIGN_OR_RETURN(const HostTensor value, KnownScalar(index, what));
  return value.ints.front();
}

absl::StatusOr<Dims> NodeLowering::KnownInts(size_t index, std::string_view what) const {
  if (!input(index)) return Dims();
  if (RankOf(input(index)) > 1) return Invalid("the input '", what, "' must be a vector");
  ABSL_ASSIGN_OR_RETURN(const HostTensor values, Known(index, what));
  return Dims(values.ints.begin(), values.ints.end());
}

Lowered NodeLowering::Scalar(size_t index, std::string_view what) const {
  if (TypeOf(input(index)).getNumElements() != 1) {
    return Invalid("the input '", what, "' must be a single value");
  }
  return b.Reshape(input(index), Dims());
}

absl::StatusOr<int64_t> NodeLowering::AxisAttribute(int64_t absent) {
  return ResolveAxis(attributes.Int("axis", absent), RankOf(input(0)));
}

std::string ListText(ArrayRef<int64_t> values) {
  return absl::StrCat("[", absl::StrJoin(values, ","), "]");
}

absl::Status CheckShape(ElementType type, ArrayRef<int64_t> shape) {
  constexpr size_t kMaxRank = 16;
  if (shape.size() > kMaxRank) {
    return absl::UnimplementedError(
        absl::StrCat("a tensor has ", shape.size(), " dimensions; at most ", kMaxRank, " work"));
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

Lowered BroadcastOnto(Builder& b, Value value, ArrayRef<int64_t> shape, std::string_view what) {
  const absl::StatusOr<Dims> common = BroadcastShapes(ShapeOf(value), shape);
  if (!common.ok() || !llvm::equal(*common, shape)) {
    return Invalid("the input '", what, "' does not broadcast to ", ListText(shape));
  }
  return b.BroadcastTo(value, shape);
}

Lowered LiteralConstant(Builder& b, const proto::Literal& literal) {
  const Dims shape(literal.shape().begin(), literal.shape().end());
  ABSL_RETURN_IF_ERROR(CheckShape(literal.type(), shape));
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, LiteralBytes(literal));
  if (ElementCount(shape) == 0) return b.Constant(HostTensor::Zeros(literal.type(), shape));
  const bool is_splat = std::ssize(bytes) == ByteWidth(literal.type());
  return b.Constant(b.Type(literal.type(), shape),
                    HostTensor::FromBytes(literal.type(), is_splat ? Dims() : shape, bytes));
}

Value IntSplatLike(Builder& b, Value like, int64_t value) {
  return b.Constant(TypeOf(like), {.type = ElementTypeOf(like), .ints = {value}});
}

Value DiagonalIndex(Builder& b, ArrayRef<int64_t> shape) {
  const TensorType matrix = b.Type(proto::I64, shape.take_back(2));
  Value rows = b.Broadcast(b.Iota(proto::I64, matrix.getDimSize(0)), matrix, int64_t{0});
  Value columns = b.Broadcast(b.Iota(proto::I64, matrix.getDimSize(1)), matrix, int64_t{1});
  return b.Sub(columns, rows);
}

Value Widened(Builder& b, Value value) {
  const ElementType type = ElementTypeOf(value);
  return type == proto::F16 || type == proto::BF16 ? b.Convert(value, proto::F32) : value;
}

}  // namespace apcc
