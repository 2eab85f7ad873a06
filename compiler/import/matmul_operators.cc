// Matrix products and attention, as einsums. No operand is broadcast: a weight that a batch shares
// simply lacks the batch's labels.
#include <cmath>
#include <limits>
#include <string>

#include "compiler/import/masked_softmax.h"
#include "compiler/import/node_lowering.h"

namespace apcc {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

absl::Status CheckContraction(int64_t left, int64_t right) {
  if (left == right) return absl::OkStatus();
  return Invalid("the contracted sizes ", left, " and ", right, " differ");
}

// One operand of MatMul, without the batch dimensions along which it would stretch.
struct Term {
  Value value;
  std::string labels;
};

Term MakeTerm(Builder& b, Value x, ArrayRef<int64_t> batch, std::string_view batch_labels,
              std::string_view matrix_labels) {
  const ArrayRef<int64_t> own = ShapeOf(x).drop_back(matrix_labels.size());
  const size_t skipped = batch.size() - own.size();
  Dims shape;
  std::string labels;
  for (auto [d, size] : llvm::enumerate(own)) {
    if (size != batch[skipped + d]) continue;
    shape.push_back(size);
    labels += batch_labels[skipped + d];
  }
  llvm::append_range(shape, ShapeOf(x).take_back(matrix_labels.size()));
  return {b.Reshape(x, shape), absl::StrCat(labels, matrix_labels)};
}

Lowered MatMul(NodeLowering& node) {
  Value lhs = node.input(0);
  Value rhs = node.input(1);
  if (RankOf(lhs) == 0 || RankOf(rhs) == 0) return Invalid("an input is a scalar");
  const std::string rows = RankOf(lhs) > 1 ? "m" : "";
  const std::string columns = RankOf(rhs) > 1 ? "n" : "";
  ABSL_RETURN_IF_ERROR(
      CheckContraction(ShapeOf(lhs).back(), ShapeOf(rhs).drop_back(columns.size()).back()));
  ABSL_ASSIGN_OR_RETURN(const Dims batch,
                        BroadcastShapes(ShapeOf(lhs).drop_back(rows.size() + 1),
                                        ShapeOf(rhs).drop_back(columns.size() + 1)));
  const std::string_view labels = std::string_view("abcdefghijopqrst").substr(0, batch.size());
  const Term left = MakeTerm(node.b, lhs, batch, labels, rows + "k");
  const Term right = MakeTerm(node.b, rhs, batch, labels, "k" + columns);
  return node.b.Einsum(absl::StrCat(left.labels, ",", right.labels, "->", labels, rows, columns),
                       left.value, right.value);
}

Lowered Gemm(NodeLowering& node) {
  Builder& b = node.b;
  Value lhs = node.input(0);
  Value rhs = node.input(1);
  if (RankOf(lhs) != 2 || RankOf(rhs) != 2) return Invalid("'A' and 'B' must be matrices");
  const std::string_view left = node.attributes.Flag("transA", false) ? "km" : "mk";
  const std::string_view right = node.attributes.Flag("transB", false) ? "nk" : "kn";
  const double alpha = node.attributes.Float("alpha", 1);
  const double beta = node.attributes.Float("beta", 1);
  if (!IsFloat(ElementTypeOf(lhs)) && (alpha != std::trunc(alpha) || beta != std::trunc(beta))) {
    return absl::UnimplementedError("integers cannot be scaled by a fraction");
  }
  ABSL_RETURN_IF_ERROR(
      CheckContraction(ShapeOf(lhs)[left.find('k')], ShapeOf(rhs)[right.find('k')]));
  Value product = b.Einsum(absl::StrCat(left, ",", right, "->mn"), lhs, rhs);
  if (alpha != 1) product = b.Mul(product, alpha);
  if (!node.input(2) || beta == 0) return product;
  Value bias = beta == 1 ? node.input(2) : b.Mul(node.input(2), beta);
  ABSL_ASSIGN_OR_RETURN(bias, BroadcastOnto(b, bias, ShapeOf(product), "C"));
  return b.Add(product, bias);
}

// As [batch, heads, sequence, width]. An input of rank 3 is [batch, sequence, heads * width].
Lowered ByHead(NodeLowering& node, size_t index, std::string_view count_attribute) {
  Value x = node.input(index);
  const ArrayRef<int64_t> shape = ShapeOf(x);
  const int64_t heads = node.attributes.Int(count_attribute, shape.size() == 4 ? shape[1] : 0);
  if (heads > 0 && shape.size() == 4 && shape[1] == heads) return x;
  if (heads <= 0 || shape.size() != 3 || shape[2] < heads || shape[2] % heads != 0) {
    return Invalid(ListText(shape), " does not suit ", count_attribute, "=", heads);
  }
  return node.b.Transpose(node.b.Reshape(x, Dims{shape[0], shape[1], heads, shape[2] / heads}),
                          {0, 2, 1, 3});
}

// What to add to the scores, in a shape that broadcasts to theirs. Null if nothing.
Lowered AttentionBias(NodeLowering& node, Value scores) {
  Builder& b = node.b;
  const ElementType type = ElementTypeOf(scores);
  auto hide_unless = [&](Value is_seen) {
    const TensorType like = b.Type(type, ShapeOf(is_seen));
    return b.Select(is_seen, b.Splat(like, 0), b.Splat(like, kMasked));
  };
  Value bias;
  if (Value mask = node.input(3)) {
    ABSL_ASSIGN_OR_RETURN(Dims shape, BroadcastShapes(ShapeOf(mask), ShapeOf(scores).take_back(2)));
    bias = ElementTypeOf(mask) == proto::BOOL ? hide_unless(mask) : b.Convert(mask, type);
    bias = b.BroadcastTo(bias, shape);
  }
  if (node.attributes.Flag("is_causal", false)) {
    Value diagonal = DiagonalIndex(b, ShapeOf(scores));
    Value causal = hide_unless(b.Map(proto::LESS_EQUAL, {diagonal, b.SplatLike(diagonal, 0)}));
    if (!bias) return causal;
    ABSL_ASSIGN_OR_RETURN(causal, BroadcastOnto(b, causal, ShapeOf(bias), "attn_mask"));
    bias = b.Add(bias, causal);
  }
  return bias;
}

Lowered AttentionWeights(NodeLowering& node, Value scores) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(Value bias, AttentionBias(node, scores));
  if (!bias) return b.Softmax(scores, 3);
  ABSL_ASSIGN_OR_RETURN(bias, BroadcastOnto(b, bias, ShapeOf(scores), "attn_mask"));
  // Causality alone never hides a whole row.
  return node.input(3) ? MaskedSoftmax(b, scores, bias) : b.Softmax(b.Add(scores, bias), 3);
}

Lowered Attention(NodeLowering& node) {
  Builder& b = node.b;
  if (node.input(4) || node.input(5) || node.input(6) || node.outputs.size() > 1) {
    return absl::UnimplementedError(
        "a key/value cache and the scores as an output are not supported; export with "
        "use_cache=False");
  }
  // The first concerns an output that is refused above. Softmax is always taken in at least f32.
  node.attributes.Ignore("qk_matmul_output_mode");
  node.attributes.Ignore("softmax_precision");
  ABSL_ASSIGN_OR_RETURN(Value q, ByHead(node, 0, "q_num_heads"));
  ABSL_ASSIGN_OR_RETURN(Value k, ByHead(node, 1, "kv_num_heads"));
  ABSL_ASSIGN_OR_RETURN(Value v, ByHead(node, 2, "kv_num_heads"));
  const int64_t heads = ShapeOf(q)[1];
  const int64_t groups = ShapeOf(k)[1];
  if (ShapeOf(q)[0] != ShapeOf(k)[0] || ShapeOf(q)[3] != ShapeOf(k)[3] || heads % groups != 0 ||
      ShapeOf(k).drop_back() != ShapeOf(v).drop_back()) {
    return Invalid("the shapes of 'Q', 'K' and 'V' do not agree");
  }
  ABSL_RETURN_IF_ERROR(
      CheckShape(ElementTypeOf(q), {ShapeOf(q)[0], heads, ShapeOf(q)[2], ShapeOf(k)[2]}));

  // Multiplies each head of `x` by the head of `shared` that its group has.
  auto multiply = [&](Value x, Value shared, std::string_view labels) {
    const ArrayRef<int64_t> shape = ShapeOf(x);
    if (groups == heads) return b.Einsum(absl::StrCat("bhmk,bh", labels, "->bhmn"), x, shared);
    Value product =
        b.Einsum(absl::StrCat("bghmk,bg", labels, "->bghmn"),
                 b.Reshape(x, Dims{shape[0], groups, heads / groups, shape[2], shape[3]}), shared);
    return b.Reshape(product, Dims{shape[0], heads, shape[2], ShapeOf(product).back()});
  };
  const double scale =
      node.attributes.Float("scale", 1 / std::sqrt(static_cast<double>(ShapeOf(q)[3])));
  Value scores = Widened(b, multiply(b.Mul(q, scale), k, "nk"));
  if (const double cap = node.attributes.Float("softcap", 0); cap > 0) {
    scores = b.Mul(b.Map(proto::TANH, b.Div(scores, cap)), cap);
  }
  ABSL_ASSIGN_OR_RETURN(Value weights, AttentionWeights(node, scores));
  Value y = multiply(b.Convert(weights, ElementTypeOf(v)), v, "kn");
  if (RankOf(node.input(0)) == 4) return y;
  const ArrayRef<int64_t> shape = ShapeOf(y);
  ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(y), shape));
  return b.Reshape(b.Transpose(y, {0, 2, 1, 3}), Dims{shape[0], shape[2], heads * shape[3]});
}

constexpr Operator kOperators[] = {
    {"Attention", "FFF|AFFI", Attention, 4},
    {"Gemm", "NN|N", Gemm},
    {"MatMul", "NN", MatMul},
};

}  // namespace

ArrayRef<Operator> MatmulOperators() { return kOperators; }

}  // namespace apcc
