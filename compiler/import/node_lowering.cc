#include "compiler/import/node_lowering.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "compiler/import/budgets.h"
#include "compiler/import/weights_file.h"
#include "ir/layout/literal.h"

namespace apcc {

absl::StatusOr<HostTensor> NodeLowering::Known(size_t index, std::string_view what) const {
  absl::StatusOr<HostTensor> values = EvaluateWithin(kKnownValues, input(index));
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
  constexpr int64_t kMaxValues = 1 << 16;
  if (TypeOf(input(index)).getNumElements() > kMaxValues) {
    return Invalid("the input '", what, "' has more than the limit of ", kMaxValues, " values");
  }
  ABSL_ASSIGN_OR_RETURN(const HostTensor values, Known(index, what));
  return Dims(values.ints.begin(), values.ints.end());
}

absl::StatusOr<std::optional<Dims>> NodeLowering::IntsOrAttribute(size_t index,
                                                                  std::string_view what) {
  if (input(index)) return KnownInts(index, what);
  if (!attributes.Has(what)) return std::nullopt;
  const std::vector<int64_t> values = attributes.Ints(what);
  return Dims(values.begin(), values.end());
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

Value DropAxis(Builder& b, Value x, int64_t axis) {
  return b.Reshape(x, Pick(ShapeOf(x), OtherDims(RankOf(x), axis)));
}

Value KeepDims(Builder& b, Value reduced, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  Dims kept(shape);
  for (int64_t d : dims) kept[d] = 1;
  return b.Reshape(reduced, kept);
}

Lowered CheckedConcat(Builder& b, ArrayRef<Value> parts, int64_t axis) {
  Dims shape = WithSize(ShapeOf(parts.front()), axis, 0);
  for (Value part : parts) {
    if (ElementTypeOf(part) != ElementTypeOf(parts.front())) {
      return Invalid("the tensors must have one element type");
    }
    if (RankOf(part) != std::ssize(shape) || WithSize(ShapeOf(part), axis, shape[axis]) != shape) {
      return Invalid("the shapes must agree on every axis but ", axis);
    }
    shape[axis] += ShapeOf(part)[axis];
    ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(part), shape));
  }
  return b.Concat(parts, axis);
}

Lowered AlongSoftmaxAxis(NodeLowering& node,
                         llvm::function_ref<Value(Value x, int64_t axis)> function) {
  Value x = node.input(0);
  const bool merges = node.opset < 13;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(merges ? 1 : -1));
  if (!merges) return function(x, axis);
  Dims rows(ShapeOf(x).take_front(axis));
  rows.push_back(ElementCount(ShapeOf(x).drop_front(axis)));
  return node.b.Reshape(function(node.b.Reshape(x, rows), axis), ShapeOf(x));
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

Value IndexAlong(Builder& b, ArrayRef<int64_t> shape, int64_t dim) {
  return b.Broadcast(b.Iota(proto::I64, shape[dim]), b.Type(proto::I64, shape), dim);
}

Value Mirrored(Builder& b, Value x) {
  if (IsFloat(ElementTypeOf(x))) return b.Map(proto::NEG, x);
  // For integers, unlike negation, -1 - x never overflows.
  return ElementTypeOf(x) == proto::BOOL ? b.Map(proto::NOT, x) : b.Sub(-1, x);
}

Value DiagonalIndex(Builder& b, ArrayRef<int64_t> shape) {
  Value rows = IndexAlong(b, shape.take_back(2), 0);
  Value columns = IndexAlong(b, shape.take_back(2), 1);
  return b.Sub(columns, rows);
}

Value Widened(Builder& b, Value value) {
  const ElementType type = ElementTypeOf(value);
  return type == proto::F16 || type == proto::BF16 ? b.Convert(value, proto::F32) : value;
}

}  // namespace apcc
