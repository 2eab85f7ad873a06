// Arithmetic, logic, casts and activations. Where a function has a kink, the form here is the one
// whose gradient at the kink is PyTorch's.
#include <limits>
#include <numbers>

#include "compiler/import/masked_softmax.h"
#include "compiler/import/node_lowering.h"
#include "compiler/import/onnx_types.h"

namespace apcc {
namespace {

using Values = SmallVector<Value>;

absl::StatusOr<Values> BroadcastInputs(NodeLowering& node) {
  Dims shape;
  for (Value input : node.inputs) {
    ABSL_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, ShapeOf(input)));
  }
  ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(node.inputs.back()), shape));
  Values values;
  for (Value input : node.inputs) values.push_back(node.b.BroadcastTo(input, shape));
  return values;
}

template <proto::ScalarFunction kFunction>
Lowered Map(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  return node.b.Map(kFunction, x);
}

template <proto::ScalarFunction kFunction>
Lowered MapSwapped(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  return node.b.Map(kFunction, {x[1], x[0]});
}

template <proto::ScalarFunction kFunction>
Lowered Fold(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  Value result = x.front();
  for (Value next : llvm::drop_begin(x)) result = node.b.Map(kFunction, {result, next});
  return result;
}

Value IsNegative(Builder& b, Value x) { return b.Map(proto::LESS, {x, b.SplatLike(x, 0)}); }

Lowered Mean(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(Value sum, Fold<proto::ADD>(node));
  return node.b.Div(sum, static_cast<double>(node.inputs.size()));
}

Lowered Pow(NodeLowering& node) {
  Builder& b = node.b;
  const ElementType type = ElementTypeOf(node.input(0));
  for (Value& input : node.inputs) input = b.Convert(input, IsFloat(type) ? type : proto::F64);
  ABSL_ASSIGN_OR_RETURN(Value power, Map<proto::POW>(node));
  return b.Convert(power, type);
}

Lowered Mod(NodeLowering& node) {
  Builder& b = node.b;
  if (IsFloat(ElementTypeOf(node.input(0)))) {
    return absl::UnimplementedError("only integers are supported");
  }
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  Value rest = b.Sub(x[0], b.Mul(b.Div(x[0], x[1]), x[1]));
  if (node.attributes.Flag("fmod", false)) return rest;
  // The result takes the divisor's sign.
  Value opposite = b.Map(proto::NOT_EQUAL, {IsNegative(b, rest), IsNegative(b, x[1])});
  Value moves = b.Map(proto::AND, {opposite, b.Convert(rest, proto::BOOL)});
  return b.Select(moves, b.Add(rest, x[1]), rest);
}

Lowered Where(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  Value repaired = RepairExportedSoftmax(node.b, x[0], x[1], x[2]);
  return repaired ? repaired : node.b.Select(x[0], x[1], x[2]);
}

Lowered Reciprocal(NodeLowering& node) { return node.b.Div(1, node.input(0)); }

Lowered Ceil(NodeLowering& node) {
  Builder& b = node.b;
  return b.Map(proto::NEG, b.Map(proto::FLOOR, b.Map(proto::NEG, node.input(0))));
}

Lowered IsNaN(NodeLowering& node) {
  return node.b.Map(proto::NOT_EQUAL, {node.input(0), node.input(0)});
}

Lowered IsInf(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  auto detect = [&](std::string_view flag, double infinity) {
    return node.attributes.Flag(flag, true) ? b.Map(proto::EQUAL, {x, b.SplatLike(x, infinity)})
                                            : b.Splat(b.Type(proto::BOOL, ShapeOf(x)), 0);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return b.Map(proto::OR,
               {detect("detect_positive", kInfinity), detect("detect_negative", -kInfinity)});
}

Lowered Clip(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  if (node.input(1)) {
    ABSL_ASSIGN_OR_RETURN(Value low, BroadcastOnto(b, node.input(1), ShapeOf(x), "min"));
    x = b.Select(b.Map(proto::LESS, {x, low}), low, x);
  }
  if (node.input(2)) {
    ABSL_ASSIGN_OR_RETURN(Value high, BroadcastOnto(b, node.input(2), ShapeOf(x), "max"));
    x = b.Select(b.Map(proto::LESS, {high, x}), high, x);
  }
  return x;
}

// NaN fails the comparison, and so is kept.
Value Rectify(Builder& b, Value x, Value otherwise) {
  return b.Select(b.Map(proto::LESS_EQUAL, {x, b.SplatLike(x, 0)}), otherwise, x);
}

Lowered Relu(NodeLowering& node) {
  return Rectify(node.b, node.input(0), node.b.SplatLike(node.input(0), 0));
}

Lowered LeakyRelu(NodeLowering& node) {
  Value x = node.input(0);
  return Rectify(node.b, x, node.b.Mul(x, node.attributes.Float("alpha", 0.01)));
}

Lowered Swish(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  return b.Mul(x, b.Map(proto::SIGMOID, b.Mul(x, node.attributes.Float("alpha", 1))));
}

Lowered Gelu(NodeLowering& node) {
  Builder& b = node.b;
  Value x = Widened(b, node.input(0));
  Value curve;
  if (node.attributes.Choice("approximate", {"none", "tanh"}) == "tanh") {
    Value cubic = b.Add(x, b.Mul(b.Mul(b.Mul(x, x), x), 0.044715));
    curve = b.Map(proto::TANH, b.Mul(cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  } else {
    curve = b.Map(proto::ERF, b.Mul(x, 1 / std::numbers::sqrt2));
  }
  Value half = b.Mul(x, 0.5);
  return b.Convert(b.Mul(half, b.Add(curve, 1)), ElementTypeOf(node.input(0)));
}

Value ConvertInput(NodeLowering& node, ElementType type) {
  // These concern only 8-bit floats.
  node.attributes.Ignore("saturate");
  node.attributes.Ignore("round_mode");
  return node.b.Convert(node.input(0), type);
}

Lowered Cast(NodeLowering& node) {
  if (!node.attributes.Has("to")) return Invalid("the attribute 'to' is missing");
  ABSL_ASSIGN_OR_RETURN(const ElementType type, ElementTypeFromOnnx(node.attributes.Int("to", 0)));
  return ConvertInput(node, type);
}

Lowered CastLike(NodeLowering& node) { return ConvertInput(node, ElementTypeOf(node.input(1))); }

Lowered Identity(NodeLowering& node) { return node.input(0); }

Lowered StopGradient(NodeLowering& node) {
  Value x = node.input(0);
  return IsFloat(ElementTypeOf(x)) ? node.b.StopGradient(x) : x;
}

absl::StatusOr<bool> DropsAnything(const NodeLowering& node) {
  if (!node.input(2)) return false;
  ABSL_ASSIGN_OR_RETURN(const int64_t training, node.KnownInt(2, "training_mode"));
  if (training == 0 || !node.input(1)) return training != 0;
  ABSL_ASSIGN_OR_RETURN(const HostTensor ratio, node.KnownScalar(1, "ratio"));
  return ratio.AsDouble(0) != 0;
}

Lowered Dropout(NodeLowering& node) {
  node.attributes.Ignore("seed");
  ABSL_ASSIGN_OR_RETURN(const bool is_active, DropsAnything(node));
  if (is_active) {
    return absl::UnimplementedError(
        "active dropout is not supported; export the model in eval mode, or set its dropout to 0");
  }
  if (node.outputs.size() > 1) {
    node.outputs[1] = node.b.Splat(node.b.Type(proto::BOOL, ShapeOf(node.input(0))), 1);
  }
  return node.input(0);
}

constexpr Operator kOperators[] = {
    {"Abs", "N", Map<proto::ABS>},
    {"Add", "NN", Map<proto::ADD>},
    {"And", "BB", Map<proto::AND>},
    {"Cast", "A", Cast},
    {"CastLike", "AA", CastLike},
    {"Ceil", "F", Ceil},
    {"Clip", "N|NN", Clip},
    {"Cos", "F", Map<proto::COS>},
    {"Div", "NN", Map<proto::DIV>},
    {"Dropout", "F|AB", Dropout, 2},
    {"Equal", "TT", Map<proto::EQUAL>},
    {"Erf", "F", Map<proto::ERF>},
    {"Exp", "F", Map<proto::EXP>},
    {"Floor", "F", Map<proto::FLOOR>},
    {"Gelu", "F", Gelu},
    {"Greater", "TT", MapSwapped<proto::LESS>},
    {"GreaterOrEqual", "TT", MapSwapped<proto::LESS_EQUAL>},
    {"Identity", "A", Identity},
    {"IsInf", "F", IsInf},
    {"IsNaN", "F", IsNaN},
    {"LeakyRelu", "F", LeakyRelu},
    {"Less", "TT", Map<proto::LESS>},
    {"LessOrEqual", "TT", Map<proto::LESS_EQUAL>},
    {"Log", "F", Map<proto::LOG>},
    {"Max", "N*", Fold<proto::MAXIMUM>},
    {"Mean", "F*", Mean},
    {"Min", "N*", Fold<proto::MINIMUM>},
    {"Mod", "NN", Mod},
    {"Mul", "NN", Map<proto::MUL>},
    {"Neg", "N", Map<proto::NEG>},
    {"Not", "B", Map<proto::NOT>},
    {"Or", "BB", Map<proto::OR>},
    {"Pow", "NA", Pow},
    {"Reciprocal", "F", Reciprocal},
    {"Relu", "N", Relu},
    {"Sigmoid", "F", Map<proto::SIGMOID>},
    {"Sign", "N", Map<proto::SIGN>},
    {"Sin", "F", Map<proto::SIN>},
    {"Sqrt", "F", Map<proto::SQRT>},
    // Not ONNX's. It stands for PyTorch's detach().
    {"StopGradient", "A", StopGradient},
    {"Sub", "NN", Map<proto::SUB>},
    {"Sum", "N*", Fold<proto::ADD>},
    {"Swish", "F", Swish},
    {"Tanh", "F", Map<proto::TANH>},
    {"Where", "BTT", Where},
    {"Xor", "BB", Map<proto::NOT_EQUAL>},
};

}  // namespace

ArrayRef<Operator> ElementwiseOperators() { return kOperators; }

}  // namespace apcc
