#include "passes/schedule/pieces.h"

#include <vector>

#include "llvm/ADT/SmallVectorExtras.h"

namespace apcc {
namespace {

std::vector<DimLayout> PartsOf(TensorType type, const Cut& cut) {
  const int64_t outer = type.getDimSize(cut.dim) / (cut.count * cut.inner);
  return FindSharding(type)->dims[cut.dim].Split({outer, cut.count, cut.inner});
}

// `type`, with `dims` in the place of the one that is cut.
TensorType Replaced(TensorType type, const Cut& cut, ArrayRef<DimLayout> dims) {
  Sharding layout = *FindSharding(type);
  layout.dims.insert(layout.dims.erase(layout.dims.begin() + cut.dim), dims.begin(), dims.end());
  return WithSharding(MakeTensorType(type.getContext(), ElementTypeOf(type), layout.shape()),
                      layout);
}

// Of so many pieces, with (outer, pieces, inner) as three dimensions.
TensorType StackType(TensorType type, const Cut& cut, int64_t pieces) {
  std::vector<DimLayout> parts = PartsOf(type, cut);
  parts[1] = DimLayout(pieces);
  return Replaced(type, cut, parts);
}

}  // namespace

bool CanCut(TensorType type, const Cut& cut) {
  if (cut.inner == 0 || type.getDimSize(cut.dim) % (cut.count * cut.inner) != 0) return false;
  const std::vector<DimLayout> parts = PartsOf(type, cut);
  return parts[1].IsWhole() && parts[2].IsWhole() &&
         DimLayout::Join(parts) == FindSharding(type)->dims[cut.dim];
}

TensorType PieceType(TensorType type, const Cut& cut) {
  const std::vector<DimLayout> parts = PartsOf(type, cut);
  return Replaced(type, cut, DimLayout::Join({parts[0], parts[2]}));
}

Value Piece(Builder& b, Value value, const Cut& cut, int64_t index) {
  const TensorType type = TypeOf(value);
  Value stack = b.Reshape(value, StackType(type, cut, cut.count));
  Value slice = b.Create<SliceOp>(StackType(type, cut, 1), stack, cut.dim + 1, index);
  return b.Reshape(slice, PieceType(type, cut));
}

Value JoinPieces(Builder& b, ArrayRef<Value> pieces, const Cut& cut, TensorType type) {
  const TensorType slice = StackType(type, cut, 1);
  const auto slices =
      llvm::map_to_vector(pieces, [&](Value piece) { return b.Reshape(piece, slice); });
  return b.Reshape(b.Create<ConcatOp>(StackType(type, cut, cut.count), slices, cut.dim + 1), type);
}

}  // namespace apcc
