// Reductions, and the norms and losses that are built on them.
#include "compiler/import/node_lowering.h"

namespace apcc {
namespace {

// Gives a reduced tensor its `dims` back, with size 1.
Value KeepDims(Builder& b, Value reduced, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  Dims kept(shape);
  for (int64_t d : dims) kept[d] = 1;
  return b.Reshape(reduced, kept);
}

Value SumOver(Builder& b, Value x, ArrayRef<int64_t> dims) { return b.Reduce(proto::SUM, x, dims); }
Value MaxOver(Builder& b, Value x, ArrayRef<int64_t> dims) { return b.Reduce(proto::MAX, x, dims); }

Value MeanOver(Builder& b, Value x, ArrayRef<int64_t> dims) {
  return b.Convert(b.Mean(Widened(b, x), dims), ElementTypeOf(x));
}

Value MinOver(Builder& b, Value x, ArrayRef<int64_t> dims) {
  // Reverses the order of values. For integers, unlike negation, -1 - x never overflows.
  auto mirror = [&](Value value) {
    if (IsFloat(ElementTypeOf(value))) return b.Map(proto::NEG, value);
    return ElementTypeOf(value) == proto::BOOL ? b.Map(proto::NOT, value) : b.Sub(-1, value);
  };
  return mirror(MaxOver(b, mirror(x), dims));
}

template <Value (*kReduce)(Builder&, Value, ArrayRef<int64_t>)>
Lowered Reduce(NodeLowering& node) {
  Value x = node.input(0);
  ABSL_ASSIGN_OR_RETURN(Dims dims, node.KnownInts(1, "axes"));
  // Before opset 18, the axes were an attribute.
  if (!node.input(1)) llvm::append_range(dims, node.attributes.Ints("axes"));
  ABSL_ASSIGN_OR_RETURN(dims, ResolveAxes(dims, RankOf(x)));
  if (!node.attributes.Flag("noop_with_empty_axes", false) && dims.empty()) {
    dims = OtherDims(RankOf(x), {});
  }
  llvm::sort(dims);
  Value result = kReduce(node.b, x, dims);
  return node.attributes.Flag("keepdims", true) ? KeepDims(node.b, result, ShapeOf(x), dims)
                                                : result;
}

Lowered CumSum(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(int64_t axis, node.KnownInt(1, "axis"));
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, RankOf(node.input(0))));
  return node.b.Scan(node.input(0), axis, node.attributes.Flag("reverse", false),
                     node.attributes.Flag("exclusive", false));
}

Lowered Softmax(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(-1));
  return node.b.Softmax(node.input(0), axis);
}

// The maximum is taken off first, or a large one would round the result away.
Value LogProbabilities(Builder& b, Value x, int64_t axis) {
  Value shifted = b.Sub(x, b.Unreduce(b.StopGradient(MaxOver(b, x, axis)), TypeOf(x), axis));
  return b.Sub(shifted, b.Unreduce(b.LogSumExp(shifted, axis), TypeOf(x), axis));
}

Lowered LogSoftmax(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(-1));
  return LogProbabilities(node.b, node.input(0), axis);
}

// Reads the attributes that the norms share.
struct Norm {
  Dims dims;
  double epsilon = 0;

  static absl::StatusOr<Norm> Of(NodeLowering& node) {
    // Statistics are always taken in at least f32.
    node.attributes.Ignore("stash_type");
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(-1));
    return Norm{llvm::to_vector(llvm::seq(axis, RankOf(node.input(0)))),
                node.attributes.Float("epsilon", 1e-5)};
  }

  Value InverseRootMeanSquare(Builder& b, Value x) const {
    return b.Div(1, b.Map(proto::SQRT, b.Add(b.Mean(b.Mul(x, x), dims), epsilon)));
  }
};

Lowered ScaleAndShift(NodeLowering& node, Value normalized) {
  Builder& b = node.b;
  Value y = b.Convert(normalized, ElementTypeOf(node.input(0)));
  ABSL_ASSIGN_OR_RETURN(Value scale, BroadcastOnto(b, node.input(1), ShapeOf(y), "scale"));
  y = b.Mul(y, scale);
  if (!node.input(2)) return y;
  ABSL_ASSIGN_OR_RETURN(Value bias, BroadcastOnto(b, node.input(2), ShapeOf(y), "bias"));
  return b.Add(y, bias);
}

Lowered LayerNormalization(NodeLowering& node) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(const Norm norm, Norm::Of(node));
  Value x = Widened(b, node.input(0));
  if (node.outputs.size() > 1) {
    Value mean = b.Mean(x, norm.dims);
    node.outputs[1] = KeepDims(b, mean, ShapeOf(x), norm.dims);
    if (node.outputs.size() > 2) {
      Value centered = b.Sub(x, b.Unreduce(mean, TypeOf(x), norm.dims));
      node.outputs[2] = KeepDims(b, norm.InverseRootMeanSquare(b, centered), ShapeOf(x), norm.dims);
    }
  }
  return ScaleAndShift(node, b.Normalize(x, norm.dims, norm.epsilon));
}

Lowered RmsNormalization(NodeLowering& node) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(const Norm norm, Norm::Of(node));
  Value x = Widened(b, node.input(0));
  return ScaleAndShift(
      node, b.Mul(x, b.Unreduce(norm.InverseRootMeanSquare(b, x), TypeOf(x), norm.dims)));
}

// Weighs each label's loss, drops the ignored ones, and reduces the rest. `scores` are logits, or
// else log-probabilities.
Lowered ClassificationLoss(NodeLowering& node, bool from_logits) {
  Builder& b = node.b;
  Value scores = Widened(b, node.input(0));
  Value labels = b.Convert(node.input(1), proto::I64);
  const int64_t rank = RankOf(scores);
  if (rank < 2 || !llvm::equal(Pick(ShapeOf(scores), OtherDims(rank, 1)), ShapeOf(labels))) {
    return Invalid("scores of [N,C,...] need labels of [N,...]");
  }
  if (node.input(2) && ShapeOf(node.input(2)) != ShapeOf(scores).slice(1, 1)) {
    return Invalid("'weights' needs one value for each class");
  }

  Value is_valid;
  if (node.attributes.Has("ignore_index")) {
    Value ignored = IntSplatLike(b, labels, node.attributes.Int("ignore_index", 0));
    is_valid = b.Map(proto::NOT_EQUAL, {labels, ignored});
  }
  auto where_valid = [&](Value x) {
    return is_valid ? b.Select(is_valid, x, b.SplatLike(x, 0)) : x;
  };
  labels = where_valid(labels);

  const int64_t last = rank - 1;
  scores = b.Transpose(scores, AxisToEnd(1, rank));
  Value picked = b.Gather(scores, labels, last, last);
  Value losses = from_logits ? b.Sub(b.LogSumExp(scores, last), picked) : b.Map(proto::NEG, picked);
  Value weights = node.input(2) ? b.Gather(Widened(b, node.input(2)), labels, 0) : Value();
  losses = where_valid(weights ? b.Mul(losses, weights) : losses);

  const std::string_view reduction = node.attributes.Choice("reduction", {"mean", "sum", "none"});
  const Dims all = OtherDims(last, {});
  Value loss = reduction == "none" ? losses : SumOver(b, losses, all);
  if (reduction == "mean") {
    loss = b.Div(loss, SumOver(b, where_valid(weights ? weights : b.SplatLike(losses, 1)), all));
  }
  return b.Convert(loss, ElementTypeOf(node.input(0)));
}

Lowered SoftmaxCrossEntropyLoss(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(Value loss, ClassificationLoss(node, /*from_logits=*/true));
  if (node.outputs.size() > 1) node.outputs[1] = LogProbabilities(node.b, node.input(0), 1);
  return loss;
}

Lowered NegativeLogLikelihoodLoss(NodeLowering& node) {
  return ClassificationLoss(node, /*from_logits=*/false);
}

constexpr Operator kOperators[] = {
    {"CumSum", "NI", CumSum},
    {"LayerNormalization", "FF|F", LayerNormalization, 3},
    {"LogSoftmax", "F", LogSoftmax},
    {"NegativeLogLikelihoodLoss", "FI|F", NegativeLogLikelihoodLoss},
    {"RMSNormalization", "FF", RmsNormalization},
    {"ReduceMax", "A|I", Reduce<MaxOver>},
    {"ReduceMean", "N|I", Reduce<MeanOver>},
    {"ReduceMin", "A|I", Reduce<MinOver>},
    {"ReduceSum", "N|I", Reduce<SumOver>},
    {"Softmax", "F", Softmax},
    {"SoftmaxCrossEntropyLoss", "FI|F", SoftmaxCrossEntropyLoss, 2},
};

}  // namespace

ArrayRef<Operator> ReductionOperators() { return kOperators; }

}  // namespace apcc
