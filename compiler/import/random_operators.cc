// Dropout and random tensors. Each element is a function of the run's seed, the step, the node and
// its own index, so it is the same on every mesh.
#include <bit>
#include <cmath>
#include <numbers>

#include "compiler/import/node_lowering.h"
#include "compiler/import/onnx_types.h"
#include "compiler/import/random_keys.h"
#include "ir/layout/random.h"

namespace apcc {
namespace {

Value NextKey(NodeLowering& node) {
  Value key = node.random_keys->Next(node.b);
  if (!node.attributes.Has("seed")) return key;
  return DeriveKey(node.b, key, std::bit_cast<int64_t>(node.attributes.Float("seed", 0)));
}

// The share of elements that the node drops.
absl::StatusOr<double> DropRatio(const NodeLowering& node) {
  if (!node.input(2)) return 0;
  ABSL_ASSIGN_OR_RETURN(const int64_t training, node.KnownInt(2, "training_mode"));
  if (training == 0) return 0;
  if (!node.input(1)) return 0.5;
  ABSL_ASSIGN_OR_RETURN(const HostTensor given, node.KnownScalar(1, "ratio"));
  const double ratio = given.AsDouble(0);
  if (ratio >= 0 && ratio <= 1) return ratio;
  return Invalid("the input 'ratio' must be from 0 to 1, not ", ratio);
}

Lowered Dropout(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  node.attributes.Ignore("seed");
  // Before opset 12 the ratio was an attribute, and no file could ask for training.
  node.attributes.Ignore("ratio");
  ABSL_ASSIGN_OR_RETURN(const double ratio, DropRatio(node));
  const bool gives_mask = node.outputs.size() > 1;
  if (ratio == 0 || ratio == 1) {
    if (gives_mask) node.outputs[1] = b.Splat(b.Type(proto::BOOL, ShapeOf(x)), 1 - ratio);
    if (ratio == 0) return x;
    return b.Create<ByModeOp>(x.getType(), b.Mul(x, 0.0), x).getResult();
  }
  Value key = NextKey(node);
  if (gives_mask) {
    Value bits = b.RandomBits(key, ShapeOf(x));
    Value kept = b.Map(proto::LESS_EQUAL, {IntSplatLike(b, bits, DropThreshold(ratio)), bits});
    node.outputs[1] = b.Create<ByModeOp>(kept.getType(), kept, b.SplatLike(kept, 1));
  }
  Value rows = RankOf(x) == 0 ? b.Reshape(x, Dims{1}) : x;
  return b.Reshape(b.Dropout(rows, key, ratio), ShapeOf(x));
}

int SignificantBits(ElementType type) {
  if (type == proto::BF16) return 8;
  if (type == proto::F16) return 11;
  return type == proto::F32 ? 24 : 53;
}

ElementType AtLeastF32(ElementType type) { return type == proto::F64 ? type : proto::F32; }

// Uniform in [0, 1), in at least f32. The values are exact in `type`, so none rounds up to 1.
Value UnitInterval(NodeLowering& node, ElementType type, ArrayRef<int64_t> shape) {
  Builder& b = node.b;
  const int kept = SignificantBits(type);
  Value bits = b.RandomBits(NextKey(node), shape);
  bits = b.Map(proto::SHIFT_RIGHT, {bits, b.SplatLike(bits, 63 - kept)});
  return b.Mul(b.Convert(bits, AtLeastF32(type)), std::ldexp(1.0, -kept));
}

Value Uniform(NodeLowering& node, ElementType type, ArrayRef<int64_t> shape) {
  const double low = node.attributes.Float("low", 0);
  const double high = node.attributes.Float("high", 1);
  return node.b.Add(node.b.Mul(UnitInterval(node, type, shape), high - low), low);
}

// By the Box-Muller transform.
Value Normal(NodeLowering& node, ElementType type, ArrayRef<int64_t> shape) {
  Builder& b = node.b;
  Value above_zero = b.Sub(1, UnitInterval(node, AtLeastF32(type), shape));
  Value radius = b.Map(proto::SQRT, b.Mul(b.Map(proto::LOG, above_zero), -2));
  Value angle = b.Mul(UnitInterval(node, AtLeastF32(type), shape), 2 * std::numbers::pi);
  Value standard = b.Mul(radius, b.Map(proto::COS, angle));
  Value scaled = b.Mul(standard, node.attributes.Float("scale", 1));
  return b.Add(scaled, node.attributes.Float("mean", 0));
}

// The attribute `dtype`, which defaults to the input's type.
absl::StatusOr<ElementType> ResultType(NodeLowering& node) {
  if (node.attributes.Has("dtype")) return ElementTypeFromOnnx(node.attributes.Int("dtype", 0));
  return node.input(0) ? ElementTypeOf(node.input(0)) : proto::F32;
}

template <Value (*kDraw)(NodeLowering&, ElementType, ArrayRef<int64_t>)>
Lowered Random(NodeLowering& node) {
  Value like = node.input(0);
  if (!like && !node.attributes.Has("shape")) return Invalid("the attribute 'shape' is missing");
  const std::vector<int64_t> shape = like ? ShapeOf(like).vec() : node.attributes.Ints("shape");
  ABSL_ASSIGN_OR_RETURN(const ElementType type, ResultType(node));
  if (!IsFloat(type)) return Invalid("'dtype' must be a float type, not ", TypeName(type));
  ABSL_RETURN_IF_ERROR(CheckShape(type, shape));
  return node.b.Convert(kDraw(node, type, shape), type);
}

Lowered Bernoulli(NodeLowering& node) {
  Builder& b = node.b;
  ABSL_ASSIGN_OR_RETURN(const ElementType type, ResultType(node));
  Value chances = Widened(b, node.input(0));
  Value draws = UnitInterval(node, ElementTypeOf(chances), ShapeOf(chances));
  return b.Convert(b.Map(proto::LESS, {draws, chances}), type);
}

constexpr Operator kOperators[] = {
    {"Bernoulli", "F", Bernoulli},
    {"Dropout", "F|AB", Dropout, 2, "`ratio` and `training_mode` must be constants.", 7},
    {"RandomNormal", "", Random<Normal>},
    {"RandomNormalLike", "A", Random<Normal>},
    {"RandomUniform", "", Random<Uniform>},
    {"RandomUniformLike", "A", Random<Uniform>},
};

}  // namespace

ArrayRef<Operator> RandomOperators() { return kOperators; }

}  // namespace apcc
