// Arithmetic, logic and casts. Where a function has a kink, the form here is the one whose gradient
// at the kink is PyTorch's.
#include <limits>

#include "compiler/import/logarithms.h"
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
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  Value rest = b.Map(proto::REMAINDER, x);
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

Lowered BitwiseNot(NodeLowering& node) { return Mirrored(node.b, node.input(0)); }

Lowered BitShift(NodeLowering& node) {
  if (!node.attributes.Has("direction")) return Invalid("the attribute 'direction' is missing");
  const bool left = node.attributes.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? Map<proto::SHIFT_LEFT>(node) : Map<proto::SHIFT_RIGHT>(node);
}

Lowered Log(NodeLowering& node) { return Logarithm(node.b, node.input(0)); }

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

// A bound of Clip in its input's shape, or null. Before opset 11 it was an attribute, with the
// default `unset`.
Lowered Bound(NodeLowering& node, size_t index, std::string_view name, double unset) {
  Value x = node.input(0);
  if (node.input(index)) return BroadcastOnto(node.b, node.input(index), ShapeOf(x), name);
  if (node.opset >= 11 || !IsFloat(ElementTypeOf(x))) return Value();
  return node.b.SplatLike(x, node.attributes.Float(name, unset));
}

Lowered Clip(NodeLowering& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  ABSL_ASSIGN_OR_RETURN(Value low, Bound(node, 1, "min", std::numeric_limits<float>::lowest()));
  ABSL_ASSIGN_OR_RETURN(Value high, Bound(node, 2, "max", std::numeric_limits<float>::max()));
  if (low) x = b.Select(b.Map(proto::LESS, {x, low}), low, x);
  return high ? b.Select(b.Map(proto::LESS, {high, x}), high, x) : x;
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

Lowered ByMode(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const Values x, BroadcastInputs(node));
  return node.b.Create<ByModeOp>(x[0].getType(), x[0], x[1]).getResult();
}

constexpr Operator kOperators[] = {
    {"Abs", "N", Map<proto::ABS>},
    {"Acos", "F", Map<proto::ACOS>},
    {"Acosh", "F", Map<proto::ACOSH>},
    {"Add", "NN", Map<proto::ADD>},
    {"And", "BB", Map<proto::AND>},
    {"Asin", "F", Map<proto::ASIN>},
    {"Asinh", "F", Map<proto::ASINH>},
    {"Atan", "F", Map<proto::ATAN>},
    {"Atanh", "F", Map<proto::ATANH>},
    {"BitShift", "ZZ", BitShift},
    {"BitwiseAnd", "ZZ", Map<proto::BIT_AND>},
    {"BitwiseNot", "Z", BitwiseNot},
    {"BitwiseOr", "ZZ", Map<proto::BIT_OR>},
    {"BitwiseXor", "ZZ", Map<proto::BIT_XOR>},
    {"ByMode", "TT", ByMode, 1,
     "apcc's own: its first input, but in [evaluation](evaluation.md) its second"},
    {"Cast", "A", Cast, 1, "", /*oldest_opset=*/6},
    {"CastLike", "AA", CastLike},
    {"Ceil", "F", Ceil},
    {"Clip", "N|NN", Clip, 1, "At a bound the input has the gradient, as in `torch.clamp`"},
    {"Cos", "F", Map<proto::COS>},
    {"Cosh", "F", Map<proto::COSH>},
    {"Div", "NN", Map<proto::DIV>},
    {"Equal", "TT", Map<proto::EQUAL>},
    {"Erf", "F", Map<proto::ERF>},
    {"Exp", "F", Map<proto::EXP>},
    {"Floor", "F", Map<proto::FLOOR>},
    {"Greater", "TT", MapSwapped<proto::LESS>},
    {"GreaterOrEqual", "TT", MapSwapped<proto::LESS_EQUAL>},
    {"Identity", "A", Identity},
    {"IsInf", "F", IsInf},
    {"IsNaN", "F", IsNaN},
    {"Less", "TT", Map<proto::LESS>},
    {"LessOrEqual", "TT", Map<proto::LESS_EQUAL>},
    {"Log", "F", Log, 1,
     "Of `Sigmoid(x)`, `1 - Sigmoid(x)` or `1 + x`, it is computed from `x`, and so stays finite "
     "and accurate"},
    {"Max", "N*", Fold<proto::MAXIMUM>},
    {"Mean", "F*", Mean},
    {"Min", "N*", Fold<proto::MINIMUM>},
    {"Mod", "NN", Mod},
    {"Mul", "NN", Map<proto::MUL>},
    {"Neg", "N", Map<proto::NEG>},
    {"Not", "B", Map<proto::NOT>},
    {"Or", "BB", Map<proto::OR>},
    {"Pow", "NA", Pow, 1, "Integers are computed in f64"},
    {"Reciprocal", "F", Reciprocal},
    {"Round", "F", Map<proto::ROUND>},
    {"Sign", "N", Map<proto::SIGN>},
    {"Sin", "F", Map<proto::SIN>},
    {"Sinh", "F", Map<proto::SINH>},
    {"Sqrt", "F", Map<proto::SQRT>},
    {"StopGradient", "A", StopGradient, 1, "apcc's own: PyTorch's `detach()`"},
    {"Sub", "NN", Map<proto::SUB>},
    {"Sum", "N*", Fold<proto::ADD>},
    {"Tan", "F", Map<proto::TAN>},
    {"Tanh", "F", Map<proto::TANH>},
    {"Where", "BTT", Where},
    {"Xor", "BB", Map<proto::NOT_EQUAL>},
};

}  // namespace

ArrayRef<Operator> ElementwiseOperators() { return kOperators; }

}  // namespace apcc
