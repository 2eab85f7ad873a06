#include "compiler/import/building_blocks.h"

#include <string>

#include "absl/status/status_macros.h"
#include "compiler/import/shapes.h"
#include "ir/layout/literal.h"
#include "support/errors.h"

namespace apcc {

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

bool IsSpreadSplatOf(Value value, double number) {
  const auto only_spreads = [](Operation* op) {
    auto map = llvm::dyn_cast<MapOp>(op);
    return llvm::isa<BroadcastOp, ReshapeOp>(op) || (map && map.getFunction() == proto::CONVERT);
  };
  while (only_spreads(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return IsSplatOf(value, number);
}

}  // namespace apcc
