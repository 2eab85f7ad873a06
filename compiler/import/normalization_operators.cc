// The norms of tensors that are [N,C,...]. Their statistics are those of the whole tensor, on any
// mesh, and are taken in at least f32.
#include <algorithm>

#include "compiler/import/lp_norm.h"
#include "compiler/import/node_lowering.h"

namespace apcc {
namespace {

constexpr int64_t kChannels = 1;

absl::Status CheckHasChannels(Value x) {
  return RankOf(x) > kChannels ? absl::OkStatus() : Invalid("the input must be [N,C,...]");
}

// The inputs after the first have one float for each channel of `x`. Gives them in its type.
absl::StatusOr<SmallVector<Value>> ChannelVectors(NodeLowering& node, Value x,
                                                  ArrayRef<std::string_view> names) {
  ABSL_RETURN_IF_ERROR(CheckHasChannels(x));
  SmallVector<Value> vectors;
  for (auto [name, input] : llvm::zip(names, llvm::drop_begin(node.inputs))) {
    if (!IsFloat(ElementTypeOf(input)) || ShapeOf(input) != ShapeOf(x).slice(kChannels, 1)) {
      return Invalid("the input '", name, "' must be a vector of ", ShapeOf(x)[kChannels],
                     " floats");
    }
    vectors.push_back(node.b.Convert(input, ElementTypeOf(x)));
  }
  return vectors;
}

// y * scale + bias along the channels, in the first input's type and shape.
Value ScaleChannels(NodeLowering& node, Value y, Value scale, Value bias) {
  Builder& b = node.b;
  y = b.Mul(y, b.Broadcast(scale, TypeOf(y), kChannels));
  y = b.Add(y, b.Broadcast(bias, TypeOf(y), kChannels));
  return b.Reshape(b.Convert(y, ElementTypeOf(node.input(0))), ShapeOf(node.input(0)));
}

// Sets the outputs after the first: the running mean and variance, then the batch's own.
absl::Status GiveStatistics(NodeLowering& node, Value x, ArrayRef<int64_t> dims,
                            ArrayRef<Value> running) {
  Builder& b = node.b;
  const double momentum = node.attributes.Float("momentum", 0.9);
  // Spelled as in the decomposition of `normalize`, so that the two share the work.
  Value mean = b.Mean(x, dims);
  Value centered = b.Sub(x, b.Unreduce(mean, TypeOf(x), dims));
  Value variance = b.Mean(b.Mul(centered, centered), dims);
  Value estimate = variance;
  // Our own attribute, for PyTorch's running variance.
  if (node.attributes.Flag("unbiased", false)) {
    const auto count = static_cast<double>(ElementCount(Pick(ShapeOf(x), dims)));
    if (count < 2) return Invalid("a running variance needs at least 2 values in each channel");
    estimate = b.Mul(variance, count / (count - 1));
  }
  auto moved = [&](Value from, Value to) {
    Value next = b.Add(b.Mul(from, momentum), b.Mul(to, 1 - momentum));
    // A module's second call reads this in place of the buffer.
    return b.Create<ByModeOp>(next.getType(), next, from).getResult();
  };
  const Value statistics[] = {moved(running[0], mean), moved(running[1], estimate), mean, variance};
  for (size_t i = 0; i + 1 < node.outputs.size(); ++i) {
    node.outputs[i + 1] =
        b.Convert(b.StopGradient(statistics[i]), ElementTypeOf(node.input(3 + (i % 2))));
  }
  return absl::OkStatus();
}

// Whether a running statistic is kept outside the step. A module that tracks none is exported with
// stand-ins, and evaluates by the batch's own.
bool IsTracked(Value statistic) {
  Operation* op = statistic.getDefiningOp();
  while (llvm::isa<ByModeOp, StopGradientOp>(op) ||
         (llvm::isa<MapOp>(op) && llvm::cast<MapOp>(op).getFunction() == proto::CONVERT)) {
    op = op->getOperands().back().getDefiningOp();
  }
  return llvm::isa<StateOp, InputOp>(op);
}

Lowered BatchNormalization(NodeLowering& node) {
  Builder& b = node.b;
  const double epsilon = node.attributes.Float("epsilon", 1e-5);
  // These concern only the statistics that are given as outputs.
  node.attributes.Ignore("momentum");
  node.attributes.Ignore("unbiased");
  // Before opset 14, only the number of outputs told.
  const bool gives_statistics = node.outputs.size() > 1;
  const bool is_training = node.attributes.Flag("training_mode", gives_statistics);
  if (gives_statistics && !is_training) return Invalid("only training_mode=1 gives statistics");
  Value x = Widened(b, node.input(0));
  if (RankOf(x) == 1) x = b.Reshape(x, Dims{ShapeOf(x)[0], 1});
  ABSL_ASSIGN_OR_RETURN(const SmallVector<Value> vectors,
                        ChannelVectors(node, x, {"scale", "B", "input_mean", "input_var"}));
  const ArrayRef<Value> running = ArrayRef(vectors).take_back(2);
  if (!is_training) {
    Value scale = b.Div(vectors[0], b.Map(proto::SQRT, b.Add(running[1], epsilon)));
    return ScaleChannels(node, b.Sub(x, b.Broadcast(running[0], TypeOf(x), kChannels)), scale,
                         vectors[1]);
  }
  const Dims dims = OtherDims(RankOf(x), kChannels);
  if (gives_statistics) ABSL_RETURN_IF_ERROR(GiveStatistics(node, x, dims, running));
  Value y = b.Normalize(x, dims, epsilon);
  if (llvm::all_of(running, IsTracked)) {
    Value mean = b.Broadcast(b.StopGradient(running[0]), TypeOf(x), kChannels);
    Value inverse = b.Div(1, b.Map(proto::SQRT, b.Add(b.StopGradient(running[1]), epsilon)));
    y = b.Create<ByModeOp>(y.getType(), y,
                           b.Mul(b.Sub(x, mean), b.Broadcast(inverse, TypeOf(x), kChannels)));
  }
  return ScaleChannels(node, y, vectors[0], vectors[1]);
}

// Normalizes each x[n, c, ...].
Value NormalizeInstances(NodeLowering& node, Value x) {
  return node.b.Normalize(x, OtherDims(RankOf(x), {0, kChannels}),
                          node.attributes.Float("epsilon", 1e-5));
}

Lowered InstanceNormalization(NodeLowering& node) {
  Value x = Widened(node.b, node.input(0));
  if (RankOf(x) < 3) return Invalid("the input must be [N,C,...], with at least one more axis");
  ABSL_ASSIGN_OR_RETURN(const SmallVector<Value> vectors, ChannelVectors(node, x, {"scale", "B"}));
  return ScaleChannels(node, NormalizeInstances(node, x), vectors[0], vectors[1]);
}

Lowered GroupNormalization(NodeLowering& node) {
  Builder& b = node.b;
  node.attributes.Ignore("stash_type");
  Value x = Widened(b, node.input(0));
  ABSL_RETURN_IF_ERROR(CheckHasChannels(x));
  const int64_t channels = ShapeOf(x)[kChannels];
  const int64_t groups = node.attributes.Int("num_groups", 0);
  if (groups < 1 || groups > channels || channels % groups != 0) {
    return Invalid("num_groups=", groups, " does not divide ", channels, " channels");
  }
  Dims shape(ShapeOf(x));
  shape[kChannels] = channels / groups;
  shape.insert(shape.begin() + kChannels, groups);
  Value y = NormalizeInstances(node, b.Reshape(x, shape));
  // Before opset 21, each group had one scale and bias.
  if (ShapeOf(node.input(1)) != ArrayRef(groups)) y = b.Reshape(y, ShapeOf(x));
  ABSL_ASSIGN_OR_RETURN(const SmallVector<Value> vectors,
                        ChannelVectors(node, y, {"scale", "bias"}));
  return ScaleChannels(node, y, vectors[0], vectors[1]);
}

Lowered LpNormalization(NodeLowering& node) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(-1));
  ABSL_ASSIGN_OR_RETURN(Value norms,
                        LpNorm(node, [&](Value x) { return b.Reduce(proto::SUM, x, axis); }));
  // Zeros stay zeros.
  Value is_zero = b.Map(proto::EQUAL, {norms, b.SplatLike(norms, 0)});
  norms = b.Select(is_zero, b.SplatLike(norms, 1), norms);
  Value x = Widened(b, node.input(0));
  return b.Convert(b.Div(x, b.Unreduce(norms, TypeOf(x), axis)), ElementTypeOf(node.input(0)));
}

Lowered MeanVarianceNormalization(NodeLowering& node) {
  Builder& b = node.b;
  Value x = Widened(b, node.input(0));
  std::vector<int64_t> axes = node.attributes.Ints("axes");
  if (axes.empty()) axes = {0, 2, 3};
  ABSL_ASSIGN_OR_RETURN(Dims dims, ResolveAxes(axes, RankOf(x)));
  llvm::sort(dims);
  // ONNX adds 1e-9 to the deviation.
  return b.Convert(b.Normalize(x, dims, 1e-18), ElementTypeOf(node.input(0)));
}

// A sum pool along the channels.
Lowered LocalResponseNormalization(NodeLowering& node) {
  Builder& b = node.b;
  Value x = Widened(b, node.input(0));
  ABSL_RETURN_IF_ERROR(CheckHasChannels(x));
  const int64_t size = node.attributes.Int("size", 0);
  if (size < 1) return Invalid("the attribute 'size' must be at least 1");
  const double alpha = node.attributes.Float("alpha", 1e-4);
  const double beta = node.attributes.Float("beta", 0.75);
  const double bias = node.attributes.Float("bias", 1);
  if (TypeOf(x).getNumElements() == 0) return node.input(0);

  const int64_t rank = RankOf(x);
  const int64_t channels = ShapeOf(x)[kChannels];
  const int64_t before = std::min((size - 1) / 2, channels - 1);
  const int64_t after = std::min(size / 2, channels - 1);
  const WindowAxis axis = {
      .image = channels, .windows = channels, .size = before + 1 + after, .pad = before};
  Value squares = b.Transpose(b.Mul(x, x), AxisToEnd(kChannels, rank));
  const Dims rows = {ShapeOf(x)[0], ElementCount(ShapeOf(x).drop_front(2)), channels};
  Value sums = b.Window(proto::SUM_POOL, b.Reshape(squares, rows), axis);
  sums = b.Transpose(b.Reshape(sums, ShapeOf(squares)), AxisFromEnd(kChannels, rank));
  Value base = b.Add(b.Mul(sums, alpha / static_cast<double>(size)), bias);
  Value y = b.Div(x, b.Map(proto::POW, {base, b.SplatLike(base, beta)}));
  return b.Convert(y, ElementTypeOf(node.input(0)));
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", "FAAAA", BatchNormalization, 5,
     "Training takes the whole batch's statistics on any mesh. With the extra attribute "
     "`unbiased=1`, the running variance is PyTorch's.",
     7},
    {"GroupNormalization", "FFF", GroupNormalization},
    {"InstanceNormalization", "FFF", InstanceNormalization},
    {"LRN", "F", LocalResponseNormalization},
    {"LpNormalization", "F", LpNormalization},
    {"MeanVarianceNormalization", "F", MeanVarianceNormalization},
};

}  // namespace

ArrayRef<Operator> NormalizationOperators() { return kOperators; }

}  // namespace apcc
