// Operators that pick parts of tensors, or join them.
#include <algorithm>
#include <limits>

#include "compiler/import/node_lowering.h"
#include "ir/dialect/interpreter.h"

namespace apcc {
namespace {

// The most parts that a split may give. Each is an op.
constexpr int kMaxParts = 1 << 16;

Dims WithSize(ArrayRef<int64_t> shape, int64_t axis, int64_t size) {
  Dims result(shape);
  result[axis] = size;
  return result;
}

Value DropAxis(Builder& b, Value x, int64_t axis) {
  return b.Reshape(x, Pick(ShapeOf(x), OtherDims(RankOf(x), axis)));
}

Value SliceAxis(Builder& b, Value x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  const int64_t size = ShapeOf(x)[axis];
  if (size == 0) return x;
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  step = std::clamp(step, -size, size);
  const int64_t count = std::max<int64_t>((end - start + step - (step > 0 ? 1 : -1)) / step, 0);
  if (step == 1 || count <= 1) return b.Slice(x, axis, start, count);
  Value indices = b.Iota(proto::I64, count);
  indices = b.Mul(indices, IntSplatLike(b, indices, step));
  return b.Gather(x, b.Add(indices, IntSplatLike(b, indices, start)), axis);
}

// The optional input `axes`, which defaults to the first `count` of them.
absl::StatusOr<Dims> AxesOrFirst(const NodeLowering& node, size_t index, int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Dims axes, node.KnownInts(index, "axes"));
  return ResolveAxes(node.input(index) ? axes : OtherDims(count, {}), RankOf(node.input(0)));
}

Lowered Slice(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Dims starts, node.KnownInts(1, "starts"));
  ABSL_ASSIGN_OR_RETURN(const Dims ends, node.KnownInts(2, "ends"));
  ABSL_ASSIGN_OR_RETURN(const Dims axes, AxesOrFirst(node, 3, std::ssize(starts)));
  ABSL_ASSIGN_OR_RETURN(Dims steps, node.KnownInts(4, "steps"));
  if (!node.input(4)) steps.assign(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()})) {
    return Invalid("'starts', 'ends', 'axes' and 'steps' must be equally long");
  }
  if (llvm::is_contained(steps, 0)) return Invalid("a step is 0");
  Value x = node.input(0);
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps)) {
    x = SliceAxis(node.b, x, axis, start, end, step);
  }
  return x;
}

absl::StatusOr<std::vector<Value>> Cut(Builder& b, Value x, int64_t axis, ArrayRef<int64_t> sizes) {
  const int64_t total = ShapeOf(x)[axis];
  if (sizes.size() > kMaxParts) return Invalid("it gives more than ", kMaxParts, " parts");
  std::vector<Value> parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    if (size < 0 || size > total - start) break;
    parts.push_back(b.Slice(x, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != total) {
    return Invalid("parts of ", ListText(sizes), " do not make up an axis of ", total);
  }
  return parts;
}

// `count` sizes of `chunk`, or of what is left of `total`.
Dims Chunks(int64_t total, int64_t chunk, int64_t count) {
  Dims sizes;
  for (int64_t i = 0; i < count; ++i) {
    sizes.push_back(std::min(chunk, total));
    total -= sizes.back();
  }
  return sizes;
}

Lowered Split(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  ABSL_ASSIGN_OR_RETURN(Dims sizes, node.KnownInts(1, "split"));
  const int64_t count = std::ssize(node.outputs);
  const int64_t total = ShapeOf(node.input(0))[axis];
  if (!node.input(1)) sizes = Chunks(total, (total + count - 1) / count, count);
  if (node.attributes.Int("num_outputs", count) != count || std::ssize(sizes) != count) {
    return Invalid("the number of parts is not the number of outputs, ", count);
  }
  ABSL_ASSIGN_OR_RETURN(node.outputs, Cut(node.b, node.input(0), axis, sizes));
  return node.outputs.front();
}

Lowered SplitToSequence(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  ABSL_ASSIGN_OR_RETURN(Dims sizes, node.KnownInts(1, "split"));
  if (!node.input(1) || RankOf(node.input(1)) == 0) {
    const int64_t total = ShapeOf(node.input(0))[axis];
    const int64_t chunk = sizes.empty() ? 1 : sizes.front();
    if (chunk <= 0) return Invalid("'split' must be positive, not ", chunk);
    const int64_t count = (total / chunk) + (total % chunk == 0 ? 0 : 1);
    sizes = Chunks(total, chunk, std::min<int64_t>(count, kMaxParts + 1));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> parts, Cut(node.b, node.input(0), axis, sizes));
  if (!node.attributes.Flag("keepdims", true) && !node.input(1)) {
    for (Value& part : parts) part = DropAxis(node.b, part, axis);
  }
  node.sequence = std::move(parts);
  return Value();
}

Lowered SequenceAt(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t position, node.KnownInt(1, "position"));
  const std::vector<Value> parts = std::move(node.sequence).value_or(std::vector<Value>());
  const int64_t count = std::ssize(parts);
  if (position < -count || position >= count) {
    return Invalid("there is no position ", position, " in a sequence of ", count);
  }
  return parts[position < 0 ? position + count : position];
}

Lowered Concat(NodeLowering& node) {
  if (!node.attributes.Has("axis")) return Invalid("the attribute 'axis' is missing");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  Dims shape = WithSize(ShapeOf(node.input(0)), axis, 0);
  for (Value input : node.inputs) {
    if (RankOf(input) != std::ssize(shape) ||
        WithSize(ShapeOf(input), axis, shape[axis]) != shape) {
      return Invalid("the shapes must agree on every axis but ", axis);
    }
    shape[axis] += ShapeOf(input)[axis];
    ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(input), shape));
  }
  return node.b.Concat(node.inputs, axis);
}

// A negative amount crops.
Lowered PadAxis(Builder& b, Value x, int64_t axis, int64_t before, int64_t after, Value fill) {
  const int64_t size = ShapeOf(x)[axis];
  const int64_t start = -std::clamp<int64_t>(before, -size - 1, 0);
  const int64_t kept = size - start + std::clamp<int64_t>(after, -size - 1, 0);
  if (kept < 0) return Invalid("'pads' crops more than the ", size, " items of axis ", axis);
  SmallVector<Value> parts = {b.Slice(x, axis, start, kept)};
  for (const bool at_end : {false, true}) {
    const Dims shape = WithSize(ShapeOf(x), axis, at_end ? after : before);
    if (shape[axis] <= 0) continue;
    ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(x), shape));
    parts.insert(at_end ? parts.end() : parts.begin(), b.BroadcastTo(fill, shape));
  }
  return b.Concat(parts, axis);
}

Lowered Pad(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  node.attributes.Choice("mode", {"constant"});
  ABSL_ASSIGN_OR_RETURN(const Dims pads, node.KnownInts(1, "pads"));
  ABSL_ASSIGN_OR_RETURN(const Dims axes, AxesOrFirst(node, 3, RankOf(x)));
  if (pads.size() != 2 * axes.size()) return Invalid("'pads' needs two values for each axis");
  ABSL_ASSIGN_OR_RETURN(Value fill, node.input(2) ? node.Scalar(2, "constant_value")
                                                  : b.Splat(b.Type(ElementTypeOf(x), {}), 0));
  for (auto [i, axis] : llvm::enumerate(axes)) {
    ABSL_ASSIGN_OR_RETURN(x, PadAxis(b, x, axis, pads[i], pads[axes.size() + i], fill));
  }
  return x;
}

Lowered Trilu(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  if (RankOf(x) < 2) return Invalid("the input needs at least two axes");
  ABSL_ASSIGN_OR_RETURN(const int64_t k,
                        node.input(1) ? node.KnownInt(1, "k") : absl::StatusOr<int64_t>(0));
  Value diagonal = DiagonalIndex(b, ShapeOf(x));
  Value edge = IntSplatLike(b, diagonal, k);
  Value kept = node.attributes.Flag("upper", true) ? b.Map(proto::LESS_EQUAL, {edge, diagonal})
                                                   : b.Map(proto::LESS_EQUAL, {diagonal, edge});
  return b.Select(b.BroadcastTo(kept, ShapeOf(x)), x, b.SplatLike(x, 0));
}

// Makes negative indices count from the end. Those out of range stay so, for the gather to refuse.
Lowered WrapIndices(Builder& b, Value indices, int64_t size) {
  if (auto constant = indices.getDefiningOp<ConstantOp>()) {
    const std::optional<HostTensor> splat = SplatValue(indices);
    const HostTensor values = splat ? *splat : ValuesOf(constant);
    for (int64_t index : values.ints) {
      if (index < -size || index >= size) {
        return Invalid("the index ", index, " is outside an axis of ", size);
      }
    }
    if (llvm::all_of(values.ints, [](int64_t index) { return index >= 0; })) return indices;
  }
  if (ElementTypeOf(indices) != proto::I32 || size > std::numeric_limits<int32_t>::max()) {
    indices = b.Convert(indices, proto::I64);
  }
  Value is_negative = b.Map(proto::LESS, {indices, b.SplatLike(indices, 0)});
  return b.Select(is_negative, b.Add(indices, IntSplatLike(b, indices, size)), indices);
}

Lowered Gather(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  Value table = node.input(0);
  // Our own attribute, for an embedding: there a negative id is a mistake.
  if (!node.attributes.Flag("wrap", true)) return node.b.Gather(table, node.input(1), axis);
  ABSL_ASSIGN_OR_RETURN(Value indices, WrapIndices(node.b, node.input(1), ShapeOf(table)[axis]));
  return node.b.Gather(table, indices, axis);
}

// With `axis` last, the other axes are the batch of a gather.
Lowered GatherElements(NodeLowering& node) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  Value table = node.input(0);
  const int64_t rank = RankOf(table);
  if (RankOf(node.input(1)) != rank) return Invalid("'data' and 'indices' must have one rank");
  for (int64_t d : OtherDims(rank, axis)) {
    const int64_t size = ShapeOf(node.input(1))[d];
    if (size > ShapeOf(table)[d]) return Invalid("'indices' is longer than 'data' on axis ", d);
    table = b.Slice(table, d, 0, size);
  }
  ABSL_ASSIGN_OR_RETURN(Value indices, WrapIndices(b, node.input(1), ShapeOf(table)[axis]));
  table = b.Transpose(table, AxisToEnd(axis, rank));
  indices = b.Transpose(indices, AxisToEnd(axis, rank));
  return b.Transpose(b.Gather(table, indices, rank - 1, rank - 1), AxisFromEnd(axis, rank));
}

// Whether each element of `x` is provably its own index along `dim`.
bool CountsAlong(Value x, int64_t dim) {
  if (RankOf(x) == 1) {
    const absl::StatusOr<HostTensor> values = EvaluateConstant(x);
    return values.ok() && llvm::equal(values->ints, llvm::seq(values->size()));
  }
  if (auto broadcast = x.getDefiningOp<BroadcastOp>()) {
    const int64_t* kept = llvm::find(broadcast.getDims(), dim);
    return kept != broadcast.getDims().end() &&
           CountsAlong(broadcast.getInput(), kept - broadcast.getDims().begin());
  }
  auto reshape = x.getDefiningOp<ReshapeOp>();
  if (!reshape) return false;
  const ArrayRef<int64_t> before = ShapeOf(reshape.getInput());
  for (int64_t d = 0; d < std::ssize(before); ++d) {
    if (before[d] == ShapeOf(x)[dim] &&
        ElementCount(before.take_front(d)) == ElementCount(ShapeOf(x).take_front(dim))) {
      return CountsAlong(reshape.getInput(), d);
    }
  }
  return false;
}

// The ith index of every tuple. Exporters stack the indices, which this undoes.
Value Component(Builder& b, Value tuples, int64_t i) {
  const int64_t last = RankOf(tuples) - 1;
  auto stack = tuples.getDefiningOp<ConcatOp>();
  const bool stacked =
      stack && stack.getDim() == last && std::ssize(stack.getInputs()) == ShapeOf(tuples)[last];
  return DropAxis(b, stacked ? stack.getInputs()[i] : b.Slice(tuples, last, i, 1), last);
}

// The indexed axes are merged, and each tuple of indices becomes one index.
Lowered GatherND(NodeLowering& node) {
  Builder& b = node.b;
  const ArrayRef<int64_t> shape = ShapeOf(node.input(0));
  Value tuples = b.Convert(node.input(1), proto::I64);
  const int64_t last = RankOf(tuples) - 1;
  int64_t batch = node.attributes.Int("batch_dims", 0);
  if (batch < 0 || batch > last || ShapeOf(tuples)[last] < 1 ||
      ShapeOf(tuples)[last] > std::ssize(shape) - batch ||
      ShapeOf(tuples).take_front(batch) != shape.take_front(batch)) {
    return Invalid("'indices' does not suit 'data' with batch_dims=", batch);
  }
  SmallVector<Value> components;
  for (int64_t i = 0; i < ShapeOf(tuples)[last]; ++i) components.push_back(Component(b, tuples, i));
  // In mask[arange(batch), positions] the first index is a batch dimension, and can stay split.
  while (components.size() > 1 && batch < last && ShapeOf(tuples)[batch] == shape[batch] &&
         CountsAlong(components.front(), batch)) {
    components.erase(components.begin());
    ++batch;
  }
  const ArrayRef<int64_t> indexed = shape.slice(batch, components.size());
  Value flat;
  for (auto [index, size] : llvm::zip(components, indexed)) {
    ABSL_ASSIGN_OR_RETURN(index, WrapIndices(b, index, size));
    if (flat) {
      // An index past the end of its axis must not pick from the next row.
      Value limit = IntSplatLike(b, index, size);
      Value is_inside = b.Map(proto::AND, {b.Map(proto::LESS_EQUAL, {b.SplatLike(index, 0), index}),
                                           b.Map(proto::LESS, {index, limit})});
      index = b.Select(is_inside, b.Add(b.Mul(flat, limit), index), b.SplatLike(index, -1));
    }
    flat = index;
  }
  Dims merged(shape.take_front(batch));
  merged.push_back(ElementCount(indexed));
  llvm::append_range(merged, shape.drop_front(batch + indexed.size()));
  return b.Gather(b.Reshape(node.input(0), merged), flat, batch, batch);
}

constexpr Operator kOperators[] = {
    {"Concat", "T*", Concat},
    {"Gather", "AI", Gather},
    {"GatherElements", "AI", GatherElements},
    {"GatherND", "AI", GatherND},
    {"Pad", "TI|TI", Pad},
    {"SequenceAt", "SI", SequenceAt},
    {"Slice", "AII|II", Slice},
    {"Split", "A|I", Split, kMaxParts},
    {"SplitToSequence", "A|I", SplitToSequence},
    {"Trilu", "A|I", Trilu},
};

}  // namespace

ArrayRef<Operator> IndexingOperators() { return kOperators; }

}  // namespace apcc
