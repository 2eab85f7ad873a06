#include "passes/fusion/views.h"

#include <numeric>

#include "absl/log/check.h"
#include "ir/dialect/builder.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

using Pieces = StridedView::Pieces;

void AppendAll(StridedView& view, const Pieces& pieces) {
  for (const StridedView::Piece& piece : pieces) view.Append(piece);
}

// The dimension `dims[i]` of `shape` steps through the ith dimension of `source`. The rest repeat.
std::optional<StridedView> Spread(const StridedView& source, const Loops& source_dims,
                                  const Loops& shape, ArrayRef<int64_t> dims) {
  const auto parts = source.Cut(source_dims);
  if (!parts) return std::nullopt;
  StridedView view{source.offset};
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    const int64_t* found = llvm::find(dims, d);
    AppendAll(view, found == dims.end() ? Pieces{{shape[d], {0}}} : (*parts)[found - dims.begin()]);
  }
  return view;
}

// The range [start, start + size) of a dimension of `whole`, in global indices. The range is made
// of whole grains, and only the grains themselves may be split between ranks.
std::optional<StridedView> Window(const StridedView& source, Value whole, int64_t dim,
                                  int64_t start, int64_t size) {
  const int64_t grain = std::gcd(std::gcd(start, size), ShapeOf(whole)[dim]);
  if (grain == 0) return source;
  const absl::Span<const DimLayout> dims = ShardingOf(whole).dims;
  const LocalSize grains{ShapeOf(whole)[dim] / grain};
  const std::optional<LocalSize> inner = LocalSize::Of(dims.subspan(dim)).DividedBy(grains);
  if (!inner) return std::nullopt;
  const auto parts = source.Cut({LocalSize::Of(dims.first(dim)), grains, *inner});
  if (!parts || (*parts)[1].size() > 1) return std::nullopt;
  StridedView view{source.offset};
  AppendAll(view, (*parts)[0]);
  for (const StridedView::Piece& piece : (*parts)[1]) {
    if (start > 0) view.offset.push_back(LocalSize{start / grain} * piece.stride);
    view.Append({{size / grain}, piece.stride});
  }
  AppendAll(view, (*parts)[2]);
  return view;
}

template <typename T>
T Resolved(std::optional<T> view) {
  if (!view) CHECK(false) << "a view has no strides; apcc-resolve-views must run first";
  return *std::move(view);
}

}  // namespace

LocalSize LocalCount(Value value) {
  const Sharding* sharding = FindSharding(TypeOf(value));
  return sharding != nullptr ? LocalSize::Of(sharding->dims)
                             : LocalSize{TypeOf(value).getNumElements()};
}

Loops LocalDims(Value value) {
  const Sharding* sharding = FindSharding(TypeOf(value));
  Loops sizes;
  for (auto [d, size] : llvm::enumerate(ShapeOf(value))) {
    sizes.push_back(sharding != nullptr ? LocalSize::Of(sharding->dims[d]) : LocalSize{size});
  }
  return sizes;
}

std::optional<StridedView> ViewThrough(Operation* op, const StridedView& source) {
  Value input = op->getOperand(0);
  Value value = op->getResult(0);
  if (llvm::isa<ReshapeOp>(op)) return source;
  if (auto slice = llvm::dyn_cast<SliceOp>(op)) {
    return Window(source, input, slice.getDim(), slice.getStart(), ShapeOf(value)[slice.getDim()]);
  }
  if (auto broadcast = llvm::dyn_cast<BroadcastOp>(op)) {
    return Spread(source, LocalDims(input), LocalDims(value), broadcast.getDims());
  }
  SmallVector<int64_t> targets(RankOf(value));
  for (auto [d, from] : llvm::enumerate(llvm::cast<TransposeOp>(op).getOrder())) targets[from] = d;
  return Spread(source, LocalDims(input), LocalDims(value), targets);
}

std::optional<StridedView> FindView(Value value) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr || !IsView(op)) return StridedView::Dense(LocalCount(value));
  const std::optional<StridedView> source = FindView(op->getOperand(0));
  return source ? ViewThrough(op, *source) : std::nullopt;
}

StridedView ViewOf(Value value) { return Resolved(FindView(value)); }

std::optional<Loops> StridesPerDim(Value value) {
  return ViewOf(value).StridesFor(LocalDims(value));
}

bool IsWholeBuffer(Value value) {
  return ViewOf(value) == StridedView::Dense(LocalCount(RootOf(value)));
}

StridedView ReductionTarget(ReduceOp op) {
  return Resolved(Spread(StridedView::Dense(LocalCount(op)), LocalDims(op),
                         LocalDims(op.getInput()), OtherDims(RankOf(op.getInput()), op.getDims())));
}

std::vector<StridedView> ConcatTargets(ConcatOp op) {
  const StridedView whole = StridedView::Dense(LocalCount(op));
  const SmallVector<int64_t> bounds = op.getBounds();
  std::vector<StridedView> targets;
  targets.reserve(op.getNumOperands());
  for (auto [start, end] : llvm::zip(bounds, llvm::drop_begin(bounds))) {
    targets.push_back(Resolved(Window(whole, op, op.getDim(), start, end - start)));
  }
  return targets;
}

std::optional<std::array<MatmulView, 3>> FindMatmulViews(EinsumOp op) {
  auto term = [](llvm::StringRef labels, Value value) {
    return EinsumTerm{labels, LocalDims(value), ViewOf(value)};
  };
  const auto [left, right, result] = op.getTerms();
  return FindMatmulViews({term(left, op.getLhs()), term(right, op.getRhs()), term(result, op)});
}

}  // namespace apcc
