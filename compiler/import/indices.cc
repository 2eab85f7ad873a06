#include "compiler/import/indices.h"

#include <limits>

#include "compiler/import/budgets.h"

namespace apcc {
namespace {

// Larger indices are understood only through the ops that spread them.
constexpr int64_t kLargestExamined = int64_t{1} << 16;

// The dimension of `before` that a reshape keeps as dimension `dim` of `after`.
std::optional<int64_t> DimBeforeReshape(ArrayRef<int64_t> before, ArrayRef<int64_t> after,
                                        int64_t dim) {
  for (int64_t d = 0; d < std::ssize(before); ++d) {
    if (before[d] == after[dim] &&
        ElementCount(before.take_front(d)) == ElementCount(after.take_front(dim))) {
      return d;
    }
  }
  return std::nullopt;
}

// As StartOfRun, by looking at every element.
std::optional<int64_t> ExamineRun(Value indices, std::optional<int64_t> dim) {
  const int64_t count = TypeOf(indices).getNumElements();
  const int64_t length = dim ? ShapeOf(indices)[*dim] : 1;
  if (count > kLargestExamined && count != length) return std::nullopt;
  const absl::StatusOr<HostTensor> values = EvaluateWithin(kExaminedIndices, indices);
  if (!values.ok()) return std::nullopt;
  const int64_t stride = dim ? DenseStrides(values->shape)[*dim] : 1;
  const int64_t start = values->ints.front();
  for (int64_t i = 0; i < count; ++i) {
    if (values->ints[i] != __int128{start} + i / stride % length) return std::nullopt;
  }
  return start;
}

// As StartOfRun, on an axis of any size. `dim` is longer than 1.
std::optional<int64_t> FindRun(Value indices, std::optional<int64_t> dim) {
  if (const std::optional<HostTensor> splat = SplatValue(indices)) {
    return dim ? std::nullopt : std::optional(splat->ints.front());
  }
  Operation* op = indices.getDefiningOp();
  if (auto broadcast = llvm::dyn_cast<BroadcastOp>(op)) {
    if (!dim) return FindRun(broadcast.getInput(), dim);
    const int64_t* kept = llvm::find(broadcast.getDims(), *dim);
    if (kept == broadcast.getDims().end()) return std::nullopt;
    return FindRun(broadcast.getInput(), kept - broadcast.getDims().begin());
  }
  if (auto reshape = llvm::dyn_cast<ReshapeOp>(op)) {
    Value input = reshape.getInput();
    if (!dim) return FindRun(input, dim);
    if (const auto kept = DimBeforeReshape(ShapeOf(input), ShapeOf(indices), *dim)) {
      return FindRun(input, kept);
    }
  }
  return ExamineRun(indices, dim);
}

// The ith index of every tuple. Exporters stack the indices, which this undoes.
Value Component(Builder& b, Value tuples, int64_t i) {
  const int64_t last = RankOf(tuples) - 1;
  auto stack = tuples.getDefiningOp<ConcatOp>();
  const bool stacked =
      stack && stack.getDim() == last && std::ssize(stack.getInputs()) == ShapeOf(tuples)[last];
  return DropAxis(b, stacked ? stack.getInputs()[i] : b.Slice(tuples, last, i, 1), last);
}

}  // namespace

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

std::optional<int64_t> StartOfRun(Value indices, std::optional<int64_t> dim, int64_t size) {
  if (TypeOf(indices).getNumElements() == 0) return std::nullopt;
  const int64_t length = dim ? ShapeOf(indices)[*dim] : 1;
  std::optional<int64_t> start = FindRun(indices, length == 1 ? std::nullopt : dim);
  if (start && *start < 0) *start += size;
  if (!start || *start < 0 || *start > size - length) return std::nullopt;
  return start;
}

absl::StatusOr<IndexTuples> IndexTuples::Create(Builder& b, ArrayRef<int64_t> table, Value tuples,
                                                int64_t batch) {
  const ArrayRef<int64_t> shape = ShapeOf(tuples);
  if (batch < 0 || batch >= std::ssize(shape) || shape.back() < 1 ||
      shape.back() > std::ssize(table) - batch ||
      shape.take_front(batch) != table.take_front(batch)) {
    return Invalid("'indices' does not suit 'data'",
                   batch == 0 ? "" : absl::StrCat(" with batch_dims=", batch));
  }
  IndexTuples result(table, batch);
  tuples = b.Convert(tuples, proto::I64);
  for (int64_t i = 0; i < shape.back(); ++i) result.components_.push_back(Component(b, tuples, i));
  return result;
}

Dims IndexTuples::PicksShape() const {
  Dims shape(ShapeOf(components_.front()));
  llvm::append_range(shape, Inner());
  return shape;
}

std::optional<IndexTuples::Block> IndexTuples::FindBlock() const {
  Block block;
  int64_t dim = batch_;
  for (auto [component, size] : llvm::zip(components_, Indexed())) {
    std::optional<int64_t> start = StartOfRun(component, std::nullopt, size);
    int64_t length = 1;
    for (; !start && dim < RankOf(component); ++dim) {
      length = ShapeOf(component)[dim];
      if (length > 1) start = StartOfRun(component, dim, size);
      if (start) block.along.push_back(dim);
    }
    if (!start) return std::nullopt;
    block.starts.push_back(*start);
    block.sizes.push_back(length);
  }
  return block;
}

void IndexTuples::ExtendBatch() {
  const ArrayRef<int64_t> shape = ShapeOf(components_.front());
  while (components_.size() > 1 && batch_ < std::ssize(shape) && shape[batch_] == table_[batch_] &&
         StartOfRun(components_.front(), batch_, table_[batch_])) {
    components_.erase(components_.begin());
    ++batch_;
  }
}

Dims IndexTuples::MergedShape() const {
  Dims shape(ArrayRef(table_).take_front(batch_));
  shape.push_back(ElementCount(Indexed()));
  llvm::append_range(shape, Inner());
  return shape;
}

Lowered IndexTuples::Rows(Builder& b) const {
  Value rows;
  for (auto [component, size] : llvm::zip(components_, Indexed())) {
    ABSL_ASSIGN_OR_RETURN(Value index, WrapIndices(b, component, size));
    if (rows) {
      // An index past the end of its axis must not pick from the next row.
      Value limit = IntSplatLike(b, index, size);
      Value is_inside = b.Map(proto::AND, {b.Map(proto::LESS_EQUAL, {b.SplatLike(index, 0), index}),
                                           b.Map(proto::LESS, {index, limit})});
      index = b.Select(is_inside, b.Add(b.Mul(rows, limit), index), b.SplatLike(index, -1));
    }
    rows = index;
  }
  return rows;
}

}  // namespace apcc
