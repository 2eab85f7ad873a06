#include "compiler/import/custom_operators.h"

#include <cmath>

#include "compiler/import/operator_table.h"
#include "ir/layout/letters.h"
#include "support/names/names.h"

namespace apcc {
namespace {

absl::Status CheckDeclaration(const proto::CustomOp& op) {
  if (op.name().empty()) return Invalid("it has no name");
  if (FindOperator(op.name()) != nullptr) return Invalid("ONNX has an operator of that name");
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string_view> terms, SplitLetters(op.equation()));
  if (!op.gradients().empty() && op.gradients_size() != std::ssize(terms) - 1) {
    return Invalid("it has ", terms.size() - 1, " inputs, but ", op.gradients_size(), " gradients");
  }
  if (!std::isfinite(op.flops()) || op.flops() < 0) return Invalid("its FLOPs are ", op.flops());
  for (const char letter : op.whole()) {
    if (llvm::any_of(terms, [&](auto term) { return llvm::is_contained(term, letter); })) continue;
    return Invalid("its equation lacks the whole letter ", Quoted(std::string(1, letter)));
  }
  return absl::OkStatus();
}

// The letters of the result that no input has.
std::string OwnLetters(const proto::CustomOp& op) {
  const auto [inputs, result] = llvm::StringRef(op.equation()).split("->");
  std::string own;
  for (const char letter : result) {
    if (!inputs.contains(letter)) own += letter;
  }
  return own;
}

CustomAttr SpecOf(mlir::MLIRContext* context, const proto::CustomOp& op,
                  ArrayRef<mlir::Attribute> gradients) {
  mlir::Builder b(context);
  return CustomAttr::get(context, b.getStringAttr(op.name()), op.equation(),
                         std::string(op.whole()) + OwnLetters(op), b.getF64FloatAttr(op.flops()),
                         b.getArrayAttr(gradients));
}

std::vector<Shape> ShapesOf(ArrayRef<TensorType> types) {
  std::vector<Shape> shapes;
  for (TensorType type : types) shapes.emplace_back(type.getShape().begin(), type.getShape().end());
  return shapes;
}

absl::StatusOr<Dims> ResultShape(const proto::CustomOp& op, ArrayRef<TensorType> inputs) {
  std::vector<std::string_view> terms = *SplitLetters(op.equation());
  const std::string_view result = terms.back();
  terms.pop_back();
  ABSL_ASSIGN_OR_RETURN(const LetterSizes sizes, BindLetters(terms, ShapesOf(inputs)));
  Dims shape;
  for (const char letter : result) {
    const auto declared = op.sizes().find(std::string(1, letter));
    if (!sizes.contains(letter) && declared == op.sizes().end()) {
      return Invalid("no input has the letter '", std::string(1, letter), "', so it needs a size");
    }
    shape.push_back(sizes.contains(letter) ? sizes.at(letter) : declared->second);
  }
  return shape;
}

}  // namespace

absl::StatusOr<CustomOperators> CustomOperators::Of(const proto::Program& program) {
  CustomOperators known;
  for (const proto::CustomOp& op : program.custom_ops()) {
    absl::Status status = CheckDeclaration(op);
    if (!known.ops_.emplace(op.name(), &op).second) status = Invalid("it is declared twice");
    if (!status.ok()) return Invalid("the custom op ", Quoted(op.name()), ": ", status.message());
  }
  for (const proto::CustomOp& op : program.custom_ops()) {
    for (const std::string& gradient : op.gradients()) {
      if (gradient.empty() || known.Has(gradient)) continue;
      return Invalid("the custom op ", Quoted(op.name()), " has the gradient ", Quoted(gradient),
                     ", which is not declared");
    }
  }
  return known;
}

// `given` are the types of the op's inputs and of its result.
absl::StatusOr<mlir::Attribute> CustomOperators::GradientOf(const proto::CustomOp& op, int input,
                                                            ArrayRef<TensorType> given) const {
  mlir::MLIRContext* context = given.front().getContext();
  if (op.gradients(input).empty()) return mlir::UnitAttr::get(context);
  const proto::CustomOp& gradient = *ops_.at(op.gradients(input));
  std::vector<Shape> shapes = ShapesOf(given);
  shapes.push_back(shapes[input]);
  if (const auto sizes = BindLetters(gradient.equation(), shapes); !sizes.ok()) {
    return Invalid("its gradient ", Quoted(gradient.name()),
                   " must take the inputs and the result's gradient, and give the shape of input ",
                   input + 1, ", but ", sizes.status().message());
  }
  return SpecOf(context, gradient, {});
}

Lowered CustomOperators::Lower(std::string_view name, NodeLowering& node) const {
  const proto::CustomOp& op = *ops_.at(name);
  if (node.inputs.empty() || llvm::is_contained(node.inputs, Value())) {
    return Invalid("a custom op takes at least one input, and all must be tensors");
  }
  SmallVector<TensorType> types;
  for (Value input : node.inputs) types.push_back(TypeOf(input));
  ABSL_ASSIGN_OR_RETURN(const Dims shape, ResultShape(op, types));
  const ElementType element =
      op.type() == proto::ELEMENT_TYPE_UNSPECIFIED ? ElementTypeOf(node.inputs[0]) : op.type();
  ABSL_RETURN_IF_ERROR(CheckShape(element, shape));
  types.push_back(node.b.Type(element, shape));

  SmallVector<mlir::Attribute> gradients;
  for (int input = 0; input < op.gradients_size(); ++input) {
    ABSL_ASSIGN_OR_RETURN(gradients.emplace_back(), GradientOf(op, input, types));
  }
  const CustomAttr spec = SpecOf(node.b.ops().getContext(), op, gradients);
  return node.b.Create<CustomOp>(types.back(), spec, node.inputs).getResult();
}

}  // namespace apcc
