#include "passes/microbatch/pieces.h"

#include "passes/support/microbatches.h"

namespace apcc::microbatch {
namespace {

Value With(Builder& b, proto::ScalarFunction function, Value value, int64_t number) {
  if (number == 1 && function == proto::MUL) return value;
  return b.Map(function,
               {value, b.Constant(TypeOf(value), {.type = proto::I64, .ints = {number}})});
}

// Whether each of `indices`, along the micro-batch's dimension, is in an example of its own.
Value IsOwn(Builder& b, Value indices, const Place& place, int64_t count) {
  const int64_t rows = place.rows(count);
  Value is_long = With(b, proto::LESS, MicrobatchNumber(b), place.size % count);
  Value own_rows = With(b, proto::ADD, b.Convert(is_long, proto::I64), rows - 1);
  if (place.outer > 1) indices = With(b, proto::REMAINDER, indices, rows * place.inner);
  return b.Map(proto::LESS, {indices, b.Broadcast(With(b, proto::MUL, own_rows, place.inner),
                                                  TypeOf(indices), {})});
}

}  // namespace

Builder BuilderAfter(Value value) {
  Builder b(value.getDefiningOp());
  b.ops().setInsertionPointAfterValue(value);
  return b;
}

Value MicrobatchNumber(Builder& b) { return b.Create<MicrobatchOp>(b.Type(proto::I64, {})); }

Value WholeIndices(Builder& b, const Place& place, int64_t count) {
  const int64_t rows = place.rows(count);
  const int64_t long_ones = place.size % count;
  Value number = MicrobatchNumber(b);
  Value first_row = With(b, proto::MUL, number, place.size / count);
  if (long_ones > 0) first_row = b.Add(first_row, With(b, proto::MINIMUM, number, long_ones));

  Value local = b.Iota(proto::I64, place.narrow_length(count));
  Value whole =
      b.Add(local, b.Broadcast(With(b, proto::MUL, first_row, place.inner), TypeOf(local), {}));
  if (place.outer > 1) {
    Value outer = With(b, proto::DIV, local, rows * place.inner);
    whole = b.Add(whole, With(b, proto::MUL, outer, (place.size - rows) * place.inner));
  }
  if (long_ones == 0) return whole;
  Value is_own = IsOwn(b, local, place, count);
  return b.Select(is_own, whole, With(b, proto::SUB, whole, place.inner));
}

Value WithoutRepeat(Builder& b, Value rows, const Place& place, int64_t count) {
  if (place.size % count == 0) return rows;
  Value is_own = IsOwn(b, b.Iota(proto::I64, place.narrow_length(count)), place, count);
  is_own = b.Broadcast(is_own, TypeOf(rows), place.dim);
  return b.Select(is_own, rows, b.SplatLike(rows, 0));
}

Value Total(Builder& b, proto::Reduction kind, Value term, int64_t count) {
  const ElementType type = ElementTypeOf(term);
  if (kind == proto::SUM && IsFloat(type) && ByteWidth(type) < 4)
    term = b.Convert(term, proto::F32);
  return b.Convert(b.Create<TotalOp>(term.getType(), kind, term, count), type);
}

bool CanStack(const Place& place, int64_t count) {
  return place.outer == 1 && (place.inner == 1 || place.size % count == 0);
}

void MarkStacked(Operation* op, const Place& place) {
  op->setDiscardableAttr(
      kStackedAttr, mlir::DenseI64ArrayAttr::get(op->getContext(), {place.dim, place.length()}));
}

TensorType StackedType(TensorType rows, int64_t count) {
  SmallVector<int64_t> shape = {count};
  llvm::append_range(shape, rows.getShape());
  return rows.clone(shape);
}

Value Stack(Builder& b, Value rows, int64_t count) {
  const ElementType type = ElementTypeOf(rows);
  if (type == proto::BOOL) rows = b.Convert(rows, proto::I32);
  Value among_zeros = b.ScatterAdd(rows, MicrobatchNumber(b), StackedType(TypeOf(rows), count), 0);
  return b.Convert(b.Create<TotalOp>(among_zeros.getType(), proto::SUM, among_zeros, count), type);
}

Value Join(Builder& b, Value stacked, const Place& place) {
  const int64_t count = ShapeOf(stacked).front();
  const int64_t rows = place.rows(count);
  SmallVector<int64_t> shape(ShapeOf(stacked).drop_front());
  const int64_t before = ElementCount(ArrayRef(shape).take_front(place.dim)) * place.outer;
  const int64_t after = ElementCount(ArrayRef(shape).drop_front(place.dim + 1)) * place.inner;
  Value all = b.Transpose(b.Reshape(stacked, {count, before, rows, after}), {1, 0, 2, 3});
  if (const int64_t long_ones = place.size % count; long_ones > 0) {
    auto own_rows = [&](int64_t first, int64_t microbatches, int64_t each) {
      Value kept = b.Slice(b.Slice(all, 1, first, microbatches), 2, 0, each);
      return b.Reshape(kept, {before, microbatches * each, after});
    };
    all = b.Concat({own_rows(0, long_ones, rows), own_rows(long_ones, count - long_ones, rows - 1)},
                   1);
  }
  shape[place.dim] = place.length();
  return b.Reshape(all, shape);
}

}  // namespace apcc::microbatch
