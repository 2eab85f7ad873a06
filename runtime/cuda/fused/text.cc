#include "runtime/cuda/fused/text.h"

#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/fused/space.h"

namespace apcc::cuda::fused {
namespace {

std::string ConstantText(const Node& node) {
  const std::string type = TypeName(node.type);
  if (!IsFloat(node.type)) {
    return absl::StrCat(type, "(", static_cast<uint64_t>(node.int_constant), "ULL)");
  }
  uint64_t element = 0;
  StoreDouble(node.type, node.float_constant, &element);
  if (node.type != WideType(node.type)) return absl::StrFormat("%s{0x%x}", type, element);
  const double value = LoadDouble(node.type, &element);
  if (std::isnan(value)) return "scalar::NotANumber()";
  if (std::isinf(value)) return value < 0 ? "-Infinity()" : "Infinity()";
  return absl::StrFormat("%s(%a)", type, value);
}

// Its name in functions.cuh: NotEqual for NOT_EQUAL.
std::string FunctionText(const Node& node) {
  if (node.function == proto::CONVERT) return absl::StrCat("Convert<", TypeName(node.type), ">");
  // All users must see one value: x - max(x) is exactly 0 at the maximum, however large x is.
  if (node.function == proto::MUL && node.shared &&
      (node.type == proto::F32 || node.type == proto::F64)) {
    return "RoundedMul";
  }
  std::string name;
  for (const std::string_view word : absl::StrSplit(ScalarFunction_Name(node.function), '_')) {
    absl::StrAppend(&name, word.substr(0, 1), absl::AsciiStrToLower(word.substr(1)));
  }
  return name;
}

}  // namespace

void Code::OpenUnrolled(std::string_view variable, int count) {
  text_ += "#pragma unroll\n";
  Open("for (int ", variable, " = 0; ", variable, " < ", count, "; ++", variable, ") ");
}

void Code::Close(std::string_view after) {
  --depth_;
  Line("}", after);
}

std::string ValueText(const Node& node) {
  if (node.kind == Node::Kind::kConstant) return ConstantText(node);
  return absl::StrCat("scalar::", FunctionText(node), "(v", absl::StrJoin(node.arguments, ", v"),
                      ")");
}

std::string ConvertedText(std::string_view value, ElementType from, ElementType to) {
  if (from == to) return std::string(value);
  return absl::StrCat("scalar::Convert<", TypeName(to), ">(", value, ")");
}

std::string_view ReductionText(proto::Reduction reduction) {
  return reduction == proto::SUM ? "Sum" : "Max";
}

std::string OffsetText(const Problem& problem, const Operand& operand, Dimensions dimensions,
                       std::string_view index) {
  const std::vector<Axis> axes = AxesOf(problem, operand, dimensions);
  std::vector<std::string> terms;
  int64_t inner = 1;
  for (const Axis& axis : axes) {
    if (axis.stride != 0) {
      std::string& term = terms.emplace_back(index);
      if (inner > 1) absl::StrAppend(&term, " / ", inner);
      if (&axis != &axes.back()) absl::StrAppend(&term, " % ", axis.size);
      if (axis.stride > 1) absl::StrAppend(&term, " * ", axis.stride);
    }
    inner *= axis.size;
  }
  if (terms.empty()) return "";
  // Summed first, since adding to a pointer takes 64 bits.
  const std::string sum = absl::StrJoin(terms, " + ");
  return terms.size() == 1 ? " + " + sum : absl::StrCat(" + (", sum, ")");
}

}  // namespace apcc::cuda::fused
