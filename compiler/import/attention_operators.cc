// Attention and its rotary embedding. Attention is spelled out, with each mask added by itself, so
// that the `recognize` pass finds it as it finds an exporter's spelling.
#include <cmath>
#include <limits>
#include <string>

#include "compiler/import/node_lowering.h"
#include "compiler/import/random_keys.h"

namespace apcc {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// An input of rank 3 is [batch, sequence, heads * width], and becomes [batch, sequence, heads,
// width]. One of rank 4 is [batch, heads, sequence, width], and stays so.
Lowered SplitHeads(NodeLowering& node, Value x, std::string_view count_attribute) {
  const ArrayRef<int64_t> shape = ShapeOf(x);
  int64_t heads = node.attributes.Int(count_attribute, 0);
  if (shape.size() == 4 && heads == 0) heads = shape[1];
  if (heads > 0 && shape.size() == 4 && shape[1] == heads) return x;
  if (heads <= 0 || shape.size() != 3 || shape[2] < heads || shape[2] % heads != 0) {
    return Invalid(ListText(shape), " does not suit ", count_attribute, "=", heads);
  }
  return node.b.Reshape(x, Dims{shape[0], shape[1], heads, shape[2] / heads});
}

// As [batch, heads, sequence, width], after `past` if there is one.
Lowered ByHead(NodeLowering& node, Value x, std::string_view count_attribute, Value past) {
  ABSL_ASSIGN_OR_RETURN(Value split, SplitHeads(node, x, count_attribute));
  if (RankOf(x) == 3) split = node.b.Transpose(split, {0, 2, 1, 3});
  if (!past) return split;
  if (RankOf(past) != 4 || Pick(ShapeOf(past), {0, 1, 3}) != Pick(ShapeOf(split), {0, 1, 3})) {
    return Invalid("a past of ", ListText(ShapeOf(past)), " does not suit ",
                   ListText(ShapeOf(split)));
  }
  return node.b.Concat({past, split}, 2);
}

// The scores' dimensions. Where several heads share their keys, the heads are two dimensions: the
// groups, and the heads of each.
struct ScoreShape {
  int64_t batch;
  int64_t heads;
  int64_t groups;
  int64_t queries;
  int64_t keys;

  Dims Plain() const { return {batch, heads, queries, keys}; }
  std::string_view labels() const { return groups == heads ? "bg" : "bgh"; }

  // `x` is [batch, heads or 1, ...].
  Value Grouped(Builder& b, Value x) const {
    if (groups == heads) return x;
    Dims shape(ShapeOf(x));
    const int64_t own_groups = shape[1] == 1 ? 1 : groups;
    shape[1] /= own_groups;
    shape.insert(shape.begin() + 1, own_groups);
    return b.Reshape(x, shape);
  }

  Value Ungrouped(Builder& b, Value x) const {
    return b.Reshape(x, Dims{batch, heads, queries, ShapeOf(x).back()});
  }
};

// A mask of booleans says what is seen, and any other is added. It broadcasts to the plain shape.
Value ApplyMask(Builder& b, const ScoreShape& shape, Value scores, Value mask) {
  const TensorType type = WithElementType(TypeOf(mask), ElementTypeOf(scores));
  Value bias = ElementTypeOf(mask) == proto::BOOL
                   ? b.Select(mask, b.Splat(type, 0), b.Splat(type, kHidden))
                   : b.Convert(mask, ElementTypeOf(scores));
  if (RankOf(bias) > 2) {
    Dims aligned(4 - RankOf(bias), 1);
    llvm::append_range(aligned, ShapeOf(bias));
    bias = shape.Grouped(b, b.Reshape(bias, aligned));
  }
  return b.Add(scores, b.BroadcastTo(bias, ShapeOf(scores)));
}

// The input `attn_mask`. If it is too short, it hides the remaining keys.
Lowered GivenMask(Builder& b, Value mask, const ScoreShape& shape) {
  Dims own(ShapeOf(mask));
  const bool is_short = !own.empty() && own.back() != 1 && own.back() < shape.keys;
  if (is_short) own.back() = shape.keys;
  const absl::StatusOr<Dims> common = BroadcastShapes(own, shape.Plain());
  if (!common.ok() || *common != shape.Plain()) {
    return Invalid("the input 'attn_mask' does not broadcast to ", ListText(shape.Plain()));
  }
  if (!is_short) return mask;
  const bool is_boolean = ElementTypeOf(mask) == proto::BOOL;
  if (!is_boolean && !IsFloat(ElementTypeOf(mask))) mask = b.Convert(mask, proto::F32);
  own.back() -= ShapeOf(mask).back();
  Value rest = b.Splat(b.Type(ElementTypeOf(mask), own), is_boolean ? 0 : kHidden);
  return b.Concat({mask, rest}, RankOf(mask) - 1);
}

// The input `nonpad_kv_seqlen` says how many keys each item of the batch has.
Lowered PaddingMask(Builder& b, Value lengths, const ScoreShape& shape) {
  if (ShapeOf(lengths) != ArrayRef(shape.batch)) {
    return Invalid("the input 'nonpad_kv_seqlen' must be a vector of ", shape.batch);
  }
  Value keys = IndexAlong(b, {shape.batch, shape.keys}, 1);
  Value ends = b.Unreduce(b.Convert(lengths, proto::I64), TypeOf(keys), 1);
  Value is_seen = b.Map(proto::LESS, {keys, ends});
  return b.Reshape(is_seen, Dims{shape.batch, 1, 1, shape.keys});
}

// The first query comes after `past` keys.
Value CausalMask(Builder& b, const ScoreShape& shape, int64_t past) {
  Value keys = IndexAlong(b, {shape.queries, shape.keys}, 1);
  Value queries = b.Iota(proto::I64, shape.queries);
  if (past > 0) queries = b.Add(queries, IntSplatLike(b, queries, past));
  return b.Map(proto::LESS_EQUAL, {keys, b.Unreduce(queries, TypeOf(keys), 1)});
}

Lowered ApplyMasks(NodeLowering& node, const ScoreShape& shape, Value scores) {
  Builder& b = node.b;
  const bool is_causal = node.attributes.Flag("is_causal", false);
  if (node.input(3)) {
    ABSL_ASSIGN_OR_RETURN(Value mask, GivenMask(b, node.input(3), shape));
    scores = ApplyMask(b, shape, scores, mask);
  }
  if (node.input(6)) {
    if (is_causal) {
      return absl::UnimplementedError(
          "with 'nonpad_kv_seqlen', is_causal=1 does not say where the queries stand among the "
          "keys; give the causal mask as 'attn_mask'");
    }
    ABSL_ASSIGN_OR_RETURN(Value mask, PaddingMask(b, node.input(6), shape));
    scores = ApplyMask(b, shape, scores, mask);
  }
  if (!is_causal) return scores;
  const int64_t past = node.input(4) ? ShapeOf(node.input(4))[2] : 0;
  return ApplyMask(b, shape, scores, CausalMask(b, shape, past));
}

Value ScaledProducts(NodeLowering& node, const ScoreShape& shape, Value q, Value k) {
  Builder& b = node.b;
  const double scale =
      node.attributes.Float("scale", 1 / std::sqrt(static_cast<double>(ShapeOf(q)[3])));
  // An unscaled product could overflow f16.
  const bool scales_first = ElementTypeOf(q) == proto::F16;
  const std::string equation = absl::StrCat(shape.labels(), "qd,bgkd->", shape.labels(), "qk");
  q = shape.Grouped(b, q);
  Value products = Widened(b, b.Einsum(equation, scales_first ? b.Mul(q, scale) : q, k));
  return scales_first ? products : b.Mul(products, scale);
}

// The share of each value that each query takes. Also sets the output `qk_matmul_output`.
Lowered AttentionWeights(NodeLowering& node, const ScoreShape& shape, Value q, Value k) {
  Builder& b = node.b;
  // Softmax is always taken in at least f32.
  node.attributes.Ignore("softmax_precision");
  Value scores = ScaledProducts(node, shape, q, k);
  const double cap = node.attributes.Float("softcap", 0);
  Value capped = cap > 0 ? b.Mul(b.Map(proto::TANH, b.Div(scores, cap)), cap) : scores;
  ABSL_ASSIGN_OR_RETURN(Value masked, ApplyMasks(node, shape, capped));
  // Causality alone never hides a whole row.
  const bool may_hide_rows = node.input(3) || node.input(6);
  Value weights = b.Convert(b.Softmax(masked, RankOf(masked) - 1, may_hide_rows), ElementTypeOf(q));

  const Value stages[] = {scores, capped, masked, weights};
  const int64_t stage = node.attributes.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) {
    return Invalid("'qk_matmul_output_mode' must be from 0 to 3, not ", stage);
  }
  if (node.outputs.size() > 3) {
    node.outputs[3] = shape.Ungrouped(b, b.Convert(stages[stage], ElementTypeOf(q)));
  }

  // Our own attribute: ONNX's Attention never drops.
  const double ratio = node.attributes.Float("dropout", 0);
  if (ratio == 0) return weights;
  if (ratio == 1) {
    return b.Create<ByModeOp>(weights.getType(), b.Mul(weights, 0.0), weights).getResult();
  }
  if (ratio > 0 && ratio < 1) return b.Dropout(weights, node.random_keys->Next(b), ratio);
  return Invalid("'dropout' must be from 0 to 1, not ", ratio);
}

Lowered Attention(NodeLowering& node) {
  Builder& b = node.b;
  if (!node.input(4) != !node.input(5)) return Invalid("'past_key' and 'past_value' go together");
  ABSL_ASSIGN_OR_RETURN(Value q, ByHead(node, node.input(0), "q_num_heads", nullptr));
  ABSL_ASSIGN_OR_RETURN(Value k, ByHead(node, node.input(1), "kv_num_heads", node.input(4)));
  ABSL_ASSIGN_OR_RETURN(Value v, ByHead(node, node.input(2), "kv_num_heads", node.input(5)));
  const ScoreShape shape = {.batch = ShapeOf(q)[0],
                            .heads = ShapeOf(q)[1],
                            .groups = ShapeOf(k)[1],
                            .queries = ShapeOf(q)[2],
                            .keys = ShapeOf(k)[2]};
  if (shape.batch != ShapeOf(k)[0] || ShapeOf(q)[3] != ShapeOf(k)[3] ||
      shape.heads % shape.groups != 0 || ShapeOf(k).drop_back() != ShapeOf(v).drop_back()) {
    return Invalid("the shapes of 'Q', 'K' and 'V' do not agree");
  }
  const int64_t width = ShapeOf(v)[3];
  ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(q), shape.Plain()));
  ABSL_RETURN_IF_ERROR(
      CheckShape(ElementTypeOf(q), {shape.batch, shape.heads, shape.queries, width}));
  if (node.outputs.size() > 1) node.outputs[1] = k;
  if (node.outputs.size() > 2) node.outputs[2] = v;

  ABSL_ASSIGN_OR_RETURN(Value weights, AttentionWeights(node, shape, q, k));
  const std::string equation = absl::StrCat(shape.labels(), "qk,bgke->", shape.labels(), "qe");
  Value y = shape.Ungrouped(b, b.Einsum(equation, weights, v));
  if (RankOf(node.input(0)) == 4) return y;
  return b.Reshape(b.Transpose(y, {0, 2, 1, 3}),
                   Dims{shape.batch, shape.queries, shape.heads * width});
}

// The cosines or sines of the pairs, whose shape is that of the input by head.
Lowered RotaryFactors(NodeLowering& node, size_t index, std::string_view what,
                      ArrayRef<int64_t> pairs) {
  Builder& b = node.b;
  Value cache = node.input(index);
  Value positions = node.input(3);
  if (RankOf(cache) != (positions ? 2 : 3) || ShapeOf(cache).back() != pairs.back()) {
    return Invalid("the input '", what, "' must be ",
                   positions ? "[positions," : "[batch,sequence,", pairs.back(), "]");
  }
  if (positions) {
    if (RankOf(positions) != 2) return Invalid("the input 'position_ids' must be a matrix");
    cache = b.Gather(cache, positions, 0);
  }
  Dims shape(ShapeOf(cache));
  shape.insert(shape.begin() + (RankOf(node.input(0)) == 4 ? 1 : 2), 1);
  return BroadcastOnto(b, b.Reshape(Widened(b, cache), shape), pairs,
                       positions ? "position_ids" : what);
}

Lowered RotaryEmbedding(NodeLowering& node) {
  Builder& b = node.b;
  constexpr int64_t kWidth = 3;
  ABSL_ASSIGN_OR_RETURN(Value x, SplitHeads(node, node.input(0), "num_heads"));
  const int64_t width = ShapeOf(x)[kWidth];
  int64_t rotated = node.attributes.Int("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = width;
  if (rotated <= 0 || rotated > width || rotated % 2 != 0) {
    return Invalid(rotated, " of a head's ", width, " values cannot be rotated in pairs");
  }
  Dims pairs(ShapeOf(x));
  pairs.back() = rotated / 2;
  ABSL_ASSIGN_OR_RETURN(Value cos, RotaryFactors(node, 1, "cos_cache", pairs));
  ABSL_ASSIGN_OR_RETURN(Value sin, RotaryFactors(node, 2, "sin_cache", pairs));

  // The two halves hold each pair's parts, or else neighbours do, along one more dimension.
  Value front = Widened(b, b.Slice(x, kWidth, 0, rotated));
  Value parts = front;
  if (node.attributes.Flag("interleaved", false)) {
    pairs.push_back(2);
    parts = b.Reshape(front, pairs);
    pairs.back() = 1;
    cos = b.Reshape(cos, pairs);
    sin = b.Reshape(sin, pairs);
  }
  const int64_t dim = RankOf(parts) - 1;
  Value real = b.Slice(parts, dim, 0, pairs.back());
  Value imaginary = b.Slice(parts, dim, pairs.back(), pairs.back());
  Value turned = b.Concat({b.Sub(b.Mul(real, cos), b.Mul(imaginary, sin)),
                           b.Add(b.Mul(real, sin), b.Mul(imaginary, cos))},
                          dim);
  turned = b.Convert(b.Reshape(turned, ShapeOf(front)), ElementTypeOf(x));
  if (rotated < width) {
    turned = b.Concat({turned, b.Slice(x, kWidth, rotated, width - rotated)}, kWidth);
  }
  return b.Reshape(turned, ShapeOf(node.input(0)));
}

constexpr Operator kOperators[] = {
    {"Attention", "FFF|AFFI", Attention, 4,
     "The extra attribute `dropout` is a probability. A query that sees no key gives zeros. "
     "`nonpad_kv_seqlen` excludes `is_causal`. `softcap` comes before the masks, as in ONNX 1.22."},
    {"RotaryEmbedding", "FFF|I", RotaryEmbedding},
};

}  // namespace

ArrayRef<Operator> AttentionOperators() { return kOperators; }

}  // namespace apcc
