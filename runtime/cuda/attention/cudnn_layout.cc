#include "runtime/cuda/attention/cudnn_layout.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/rounding.h"

namespace apcc::cuda::attention {
namespace {

constexpr int kLanes = 8;
// Below this, cuDNN's kernels are not worth the time that it takes to compile them.
constexpr int64_t kFewestRows = 64;
// The graph has a window as a float.
constexpr int64_t kMostRows = int64_t{1} << 24;
// The workspace has whole tiles of scores.
constexpr int64_t kTileRows = 128;

bool Suits(const Operands& operands, int compute_capability) {
  const plan::Attention& op = operands.op;
  const bool hides = operands.first_mask() < operands.row_keys();
  const auto scale = static_cast<float>(op.scale);
  const auto [fewest, most] = std::minmax({operands.queries(), operands.keys()});
  const int64_t widest = compute_capability / 10 == 9 ? 256 : 128;
  return compute_capability >= 80 && ByteWidth(operands.type()) == 2 && op.dropout == 0 &&
         op.biases == 0 && (!hides || operands.HiddenNeverWeighs()) && std::isnormal(scale) &&
         scale > 0 && ElementCount(operands.batch()) > 0 && fewest >= kFewestRows &&
         most <= kMostRows && std::max(operands.key_size(), operands.value_size()) <= widest &&
         (!operands.is_backward() || (op.gradients.size() == 3 && compute_capability < 100));
}

bool HasKeyHeads(TensorId id) {
  return id == kKeysId || id == kValuesId || id == kKeyGradientId || id == kValueGradientId;
}

// Adds the dimensions from `begin` to `end` as one, if a positive stride steps through them.
bool AddMerged(const Operand& operand, size_t begin, size_t end, Heads& heads) {
  int64_t size = 1;
  int64_t stride = 0;
  for (size_t d = end; d-- > begin;) {
    if (operand.shape[d] == 1) continue;
    if (size == 1) stride = operand.strides[d];
    if (stride == 0 || operand.strides[d] != size * stride) return false;
    size *= operand.shape[d];
  }
  heads.shape.push_back(size);
  heads.strides.push_back(stride);
  return true;
}

// The batch's dimensions from `first_head` on are heads, and those from `first_shared` on share
// their keys and values.
std::optional<Heads> AsHeads(const Operand& operand, bool has_key_heads, size_t first_head,
                             size_t first_shared) {
  const size_t rows = operand.shape.size() - 2;
  for (size_t d = first_shared; has_key_heads && d < rows; ++d) {
    if (operand.shape[d] > 1 && !operand.Repeats(d)) return std::nullopt;
  }
  Heads heads;
  if (operand.Lanes() != kLanes || operand.strides[rows] < operand.columns() ||
      !AddMerged(operand, 0, first_head, heads) ||
      !AddMerged(operand, first_head, has_key_heads ? first_shared : rows, heads)) {
    return std::nullopt;
  }
  heads.shape.insert(heads.shape.end(), {operand.rows(), operand.columns()});
  heads.strides.insert(heads.strides.end(), {operand.strides[rows], 1});
  // A dimension of size 1 gets the stride of an outermost one.
  int64_t extent = operand.rows() * operand.strides[rows];
  for (const size_t d : {1, 0}) {
    if (heads.shape[d] == 1) heads.strides[d] = extent;
    extent = std::max(extent, heads.shape[d] * heads.strides[d]);
  }
  if (extent > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return heads;
}

std::optional<HeadLayout> LayoutFrom(const Operands& operands, size_t first_head) {
  const Operand& keys = operands.inputs[Operands::kKeys];
  size_t first_shared = operands.batch().size();
  while (first_shared > first_head &&
         (keys.Repeats(first_shared - 1) || keys.shape[first_shared - 1] == 1)) {
    --first_shared;
  }
  HeadLayout layout;
  const auto place = [&](TensorId id, const Operand& operand) {
    const std::optional<Heads> heads = AsHeads(operand, HasKeyHeads(id), first_head, first_shared);
    if (heads) layout.tensors[id] = {operand, *heads};
    return heads.has_value();
  };
  const bool placed = place(kQueriesId, operands.inputs[Operands::kQueries]) &&
                      place(kKeysId, keys) &&
                      place(kValuesId, operands.inputs[Operands::kValues]) &&
                      (operands.is_backward() ? place(kResultGradientId, operands.inputs.back()) &&
                                                    place(kQueryGradientId, operands.outputs[0]) &&
                                                    place(kKeyGradientId, operands.outputs[1]) &&
                                                    place(kValueGradientId, operands.outputs[2])
                                              : place(kResultId, operands.outputs[0]));
  return placed ? std::optional(layout) : std::nullopt;
}

// The fewest equal slices of `count` that have at most `most`, which is positive.
int64_t SlicesOf(int64_t count, int64_t most) {
  int64_t size = std::min(count, most);
  while (count % size != 0) --size;
  return count / size;
}

// Fails if the query heads of one key head have too many scores.
bool Slice(const Operands& operands, int64_t most_score_bytes, HeadLayout& layout) {
  const int64_t examples = layout.tensors[kKeysId].heads.shape[0];
  const int64_t key_heads = layout.tensors[kKeysId].heads.shape[1];
  const int64_t group = layout.tensors[kQueriesId].heads.shape[1] / key_heads;
  const int64_t head_bytes = DivideUp(operands.queries(), kTileRows) *
                             DivideUp(operands.keys(), kTileRows) * kTileRows * kTileRows *
                             ByteWidth(operands.type());
  const int64_t fitting = most_score_bytes / head_bytes / group;
  if (fitting == 0) return false;
  layout.head_slices = SlicesOf(key_heads, fitting);
  layout.example_slices = SlicesOf(examples, fitting / (key_heads / layout.head_slices));
  for (auto& [id, placed] : layout.tensors) {
    placed.heads.shape[0] /= layout.example_slices;
    placed.heads.shape[1] /= layout.head_slices;
  }
  return true;
}

}  // namespace

std::optional<HeadLayout> FindHeadLayout(const Operands& operands, int compute_capability,
                                         int64_t most_score_bytes) {
  if (!Suits(operands, compute_capability)) return std::nullopt;
  const size_t ways = operands.batch().size() + 1;
  // Most often the first dimension is the examples.
  for (size_t way = 1; way <= ways; ++way) {
    std::optional<HeadLayout> layout = LayoutFrom(operands, way % ways);
    if (layout && (!operands.is_backward() || Slice(operands, most_score_bytes, *layout))) {
      return layout;
    }
  }
  return std::nullopt;
}

}  // namespace apcc::cuda::attention
