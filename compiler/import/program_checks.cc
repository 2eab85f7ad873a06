#include "compiler/import/program_checks.h"

#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/operator_table.h"
#include "ir/layout/literal.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// What a letter of Operator::inputs asks for, if `type` is not that.
std::string_view UnmetConstraint(char letter, ElementType type) {
  if (letter == 'F' && !IsFloat(type)) return "floats";
  if (letter == 'N' && type == proto::BOOL) return "numbers";
  const bool is_integer = !IsFloat(type) && type != proto::BOOL;
  if ((letter == 'I' || letter == 'Z') && !is_integer) return "integers";
  if (letter == 'B' && type != proto::BOOL) return "booleans";
  return {};
}

}  // namespace

std::string FirstOutput(const proto::Node& node) {
  return node.outputs().empty() ? "" : node.outputs(0);
}

std::string NodeName(const proto::Node& node) {
  return node.name().empty() ? FirstOutput(node) : node.name();
}

std::string DescribeNode(const proto::Node& node) {
  return absl::StrCat(Quoted(NodeName(node)),
                      node.module().empty() ? "" : " in " + Printable(node.module()));
}

int OpsetOf(const proto::Program& program) {
  return program.opset() == 0 ? kDefaultOpset : program.opset();
}

std::string OpsetAdvice() {
  return absl::StrCat("export with an opset_version from ", kOldestFullOpset, " to ", kNewestOpset);
}

absl::Status CheckSupported(const proto::Program& program, const CustomOperators& custom) {
  const int opset = OpsetOf(program);
  if (opset < 1 || opset > kNewestOpset) {
    return absl::UnimplementedError(
        absl::StrCat("ONNX opset ", opset, " is not supported; ", OpsetAdvice()));
  }
  std::map<std::string_view, std::vector<const proto::Node*>> unsupported;
  for (const proto::Node& node : program.nodes()) {
    if (custom.Has(node.op())) continue;
    const Operator* op = FindOperator(node.op());
    if (op == nullptr || opset < op->oldest_opset) unsupported[node.op()].push_back(&node);
  }
  if (unsupported.empty()) return absl::OkStatus();
  std::string message = "the model has operators that apcc does not support:";
  bool any_unknown = false;
  for (const auto& [op, nodes] : unsupported) {
    absl::StrAppend(&message, "\n  ", Quoted(op), ": ",
                    nodes.size() > 1 ? absl::StrCat(nodes.size(), " nodes, such as ") : "1 node, ",
                    DescribeNode(*nodes.front()));
    if (FindOperator(op) == nullptr) {
      any_unknown = true;
    } else {
      absl::StrAppend(&message, ", with its meaning of opset ", opset, "; ", OpsetAdvice());
    }
  }
  if (any_unknown) {
    message += "\nRewrite those parts of the model with the operators in docs/operators.md.";
  }
  return absl::UnimplementedError(message);
}

absl::Status CheckInputs(std::string_view signature, const proto::Node& node,
                         ArrayRef<Value> inputs) {
  const bool repeats = signature.ends_with('*');
  std::string letters(signature);
  std::erase_if(letters, [](char c) { return c == '|' || c == '*'; });
  if (repeats && inputs.size() > letters.size()) letters.resize(inputs.size(), letters.back());
  if (inputs.size() > letters.size())
    return Invalid("it takes at most ", letters.size(), " inputs");

  Value first_shared;
  for (auto [i, letter] : llvm::enumerate(letters)) {
    if (i >= inputs.size() || node.inputs(static_cast<int>(i)).empty()) {
      if (i < signature.find('|')) return Invalid("its input ", i + 1, " is missing");
      continue;
    }
    auto must = [&, &name = node.inputs(static_cast<int>(i))](const auto&... parts) {
      return Invalid("the input ", Quoted(name), " must ", parts...);
    };
    if ((letter == 'S') != !inputs[i]) return must(letter == 'S' ? "be a sequence" : "be a tensor");
    if (letter == 'S') continue;
    const ElementType type = ElementTypeOf(inputs[i]);
    const std::string_view unmet = UnmetConstraint(letter, type);
    if (!unmet.empty()) return must("hold ", unmet);
    if (letter != 'T' && letter != 'N' && letter != 'F' && letter != 'Z') continue;
    if (!first_shared) first_shared = inputs[i];
    if (type != ElementTypeOf(first_shared)) {
      return must("be ", TypeName(ElementTypeOf(first_shared)), " too; add a Cast");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSource(const proto::Parameter& parameter) {
  const proto::TensorSource& source = parameter.source();
  if (source.model_type() != proto::ELEMENT_TYPE_UNSPECIFIED) {
    return Invalid("its source has a model_type, which only a plan may have");
  }
  if (source.has_values()) {
    if (source.values().type() != parameter.type() ||
        !llvm::equal(source.values().shape(), parameter.shape())) {
      return Invalid("its values are ", TypeName(source.values().type(), source.values().shape()),
                     ", not ", TypeName(parameter.type(), parameter.shape()));
    }
    return LiteralBytes(source.values()).status();
  }
  if (source.has_seed() && parameter.type() != proto::I64) {
    return Invalid("only an i64 can be filled with the seed");
  }
  const double stddev = source.normal().stddev();
  const double width = source.uniform().high() - source.uniform().low();
  if (stddev < 0 || width < 0 || !std::isfinite(source.normal().mean() + stddev + width)) {
    return Invalid("its random distribution needs finite bounds, and a width of at least 0");
  }
  return absl::OkStatus();
}

}  // namespace apcc
