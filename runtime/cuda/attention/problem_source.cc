#include "runtime/cuda/attention/problem_source.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "ir/layout/random.h"
#include "runtime/cuda/attention/kernel_headers.h"
#include "support/rounding.h"

namespace apcc::cuda::attention {
namespace {

constexpr int kSumThreads = 256;
constexpr int64_t kLargestInt = std::numeric_limits<int32_t>::max();

std::string Include(std::string_view header) {
  return absl::StrCat("#include \"runtime/cuda/attention/kernels/", header, "\"\n");
}

std::string Literal(double value) {
  if (std::isnan(value)) return "Infinity() - Infinity()";
  if (std::isinf(value)) return value < 0 ? "-Infinity()" : "Infinity()";
  return absl::StrFormat("%a", value);
}

std::string_view Operator(proto::ScalarFunction comparison) {
  switch (comparison) {
    case proto::EQUAL:
      return "==";
    case proto::NOT_EQUAL:
      return "!=";
    case proto::LESS:
      return "<";
    default:
      return "<=";
  }
}

std::string AtScore(std::string_view name) {
  return absl::StrCat("*", name, ".At(batch, query, key)");
}

// Whether tiles without a visible score are left out...
bool SkipsBlindTiles(const Operands& operands) {
  return operands.first_mask() < operands.row_keys() &&
         (operands.op.hidden_replaces || operands.HiddenOverwhelms());
}

// ...and whether a row that sees nothing would weigh them after all.
bool RevisitsBlindTiles(const Operands& operands) {
  const bool empty_rows_are_zero = operands.op.zero_if_all_hidden && std::isinf(operands.hidden());
  return SkipsBlindTiles(operands) && !empty_rows_are_zero && !operands.HiddenNeverWeighs();
}

Launch SumOf(const Operand& terms, const Dimensions& summed, const Operand& sums) {
  const Dimensions kept(sums.shape, [&](size_t d) { return !sums.Repeats(d); });
  const std::string text = absl::Substitute(
      R"(struct Layout {
  using Index = $0;
  static constexpr Index kElements = $1, kTerms = $2;
  using FirstTerms = $3;
  using Terms = $4;
  using Sums = $5;
};
extern "C" __global__ void __launch_bounds__($6) attention_sum(const $7* __restrict__ terms, $8* sums) {
  attention::SumTerms<Layout>(terms, sums);
}
)",
      std::max(kept.count(), summed.count()) > kLargestInt ? "u64" : "u32", kept.count(),
      summed.count(), kept.Offsets(terms.strides), summed.Offsets(terms.strides),
      kept.Offsets(sums.strides), kSumThreads, DeviceType(terms.type), DeviceType(sums.type));
  return {{"attention_sum", Include("sum.cuh") + text, kAttentionHeaders, kSumThreads},
          DivideUp(kept.count(), kSumThreads),
          {terms, sums}};
}

}  // namespace

Dimensions::Dimensions(const Shape& shape, absl::FunctionRef<bool(size_t)> includes)
    : shape_(shape) {
  for (size_t d = shape.size(); d-- > 0;) {
    if (!includes(d)) continue;
    count_ *= shape[d];
    if (shape[d] > 1) included_.push_back(d);
  }
}

std::string Dimensions::Offsets(const Shape& strides) const {
  const auto append = [&](std::string* text, size_t d) {
    absl::StrAppend(text, shape_[d], ", ", strides[d]);
  };
  return absl::StrCat("attention::Offsets<", absl::StrJoin(included_, ", ", append), ">");
}

ProblemSource::ProblemSource(const Operands& operands, const Tiling& tiling)
    : tiling_(tiling), batch_(operands.batch()) {
  body_ = absl::Substitute(
      "  using Element = $0;\n  using Real = Wide<Element>;\n"
      "  using Products = attention::$1Products<Element>;\n",
      DeviceType(operands.type()), tiling.tensor_cores ? "Tensor" : "Scalar");
  Constant("kQueries", operands.queries()).Constant("kKeys", operands.keys());
  Constant("kThreads", tiling.threads()).Constant("kSharedBytes", tiling.shared_bytes);
  Constant("kOwned", tiling.owned).Constant("kPassed", tiling.passed);
  Constant("kKeyWidth", tiling.keys.width).Constant("kKeyChunks", tiling.keys.chunks);
  Constant("kValueWidth", tiling.values.width).Constant("kValueChunks", tiling.values.chunks);
  Read("queries", operands.inputs[Operands::kQueries]);
  Read("keys", operands.inputs[Operands::kKeys]);
  Read("values", operands.inputs[Operands::kValues]);
  if (operands.is_backward()) Read("result_gradient", operands.inputs.back());
  DescribeScores(operands);
  DescribeVisibility(operands);
}

void ProblemSource::DescribeScores(const Operands& operands) {
  const plan::Attention& op = operands.op;
  std::string biased = "score";
  for (int i = 0; i < op.biases; ++i) {
    const std::string name = absl::StrCat("bias", i);
    Read(name, operands.inputs[Operands::kFirstBias + i]);
    absl::StrAppend(&biased, " + Real(Widen(", AtScore(name), "))");
  }
  Flag("kDrops", op.dropout > 0);
  if (op.dropout > 0) Read("row_keys", operands.inputs[operands.row_keys()]);
  absl::SubstituteAndAppend(&body_,
                            R"(  static Real Scale() { return $0; }
  Real Biased(Real score, u32 batch, int query, int key) const { return $1; }
  static constexpr i64 kDropThreshold = $2;
  static constexpr Real kKeptFactor = $3;
)",
                            Literal(op.scale), biased, DropThreshold(op.dropout),
                            Literal(1 / (1 - op.dropout)));
}

void ProblemSource::DescribeVisibility(const Operands& operands) {
  const plan::Attention& op = operands.op;
  const absl::Span<const Operand> tested = operands.Tested();
  const auto read = [&](size_t i) {
    const std::string name = absl::StrCat("tested", i);
    Read(name, tested[i]);
    return AtScore(name);
  };
  // Without && the loads need not wait for each other.
  std::string allows = "true";
  size_t next = 0;
  while (next < op.masks) absl::StrAppend(&allows, " & ", read(next++));
  for (size_t i = 0; next < tested.size(); ++i) {
    const std::string left = read(next++);
    absl::StrAppend(&allows, " & (", left, " ", Operator(op.comparisons[i]), " ", read(next++),
                    ")");
  }
  Constant("kWindow", op.window == 0 ? kLargestInt : std::min(op.window, kLargestInt));
  absl::SubstituteAndAppend(&body_,
                            R"(  bool Allows(u32 batch, int query, int key) const { return $0; }
  static Real Hidden() { return $1; }
)",
                            allows, Literal(operands.hidden()));
  Flag("kCausal", op.causal).Flag("kMasks", !tested.empty());
  Flag("kHiddenReplaces", op.hidden_replaces).Flag("kZeroIfAllHidden", op.zero_if_all_hidden);
  Flag("kSkips", SkipsBlindTiles(operands)).Flag("kRevisits", RevisitsBlindTiles(operands));
}

void ProblemSource::AddMatrices(std::string_view name, const Operand& operand,
                                std::string_view qualifier) {
  const std::string type = absl::StrCat(qualifier, DeviceType(operand.type));
  absl::SubstituteAndAppend(
      &body_, "  attention::Matrices<$0, $1, $2, $3, $4, $5, $6> $7;\n", type,
      Dimensions(batch_, [](size_t) { return true; }).Offsets(operand.strides), operand.rows(),
      operand.columns(), operand.strides[batch_.size()], operand.strides.back(), operand.Lanes(),
      name);
  parameters_.push_back(absl::StrCat(type, "* __restrict__ ", name));
  initializers_.push_back(absl::StrCat("{", name, "}"));
  arguments_.push_back(operand);
}

ProblemSource& ProblemSource::Read(std::string_view name, const Operand& operand) {
  AddMatrices(name, operand, "const ");
  return *this;
}

ProblemSource& ProblemSource::Write(std::string_view name, const Operand& operand) {
  AddMatrices(name, operand, "");
  return *this;
}

ProblemSource& ProblemSource::Constant(std::string_view name, int64_t value) {
  absl::StrAppend(&body_, "  static constexpr int ", name, " = ", value, ";\n");
  return *this;
}

ProblemSource& ProblemSource::Flag(std::string_view name, bool value) {
  absl::SubstituteAndAppend(&body_, "  static constexpr bool $0 = $1;\n", name, value);
  return *this;
}

ProblemSource& ProblemSource::Batches(std::string_view name, const Dimensions& dimensions) {
  absl::StrAppend(&body_, "  using ", name, " = ", dimensions.Offsets(DenseStrides(batch_)), ";\n");
  return *this;
}

Launch ProblemSource::Finish(std::string_view name, std::string_view header,
                             std::string_view function, int64_t blocks) const {
  const std::string text = absl::Substitute(
      R"($0$1struct Problem {
$2};
extern "C" __global__ void __launch_bounds__($3, 1) $4(
    $5) {
  attention::$6(Problem{$7});
}
)",
      Include(header),
      Include(tiling_.tensor_cores ? "tensor_products.cuh" : "scalar_products.cuh"), body_,
      tiling_.threads(), name, absl::StrJoin(parameters_, ",\n    "), function,
      absl::StrJoin(initializers_, ", "));
  return {{std::string(name), text, kAttentionHeaders, tiling_.threads(), tiling_.shared_bytes},
          blocks,
          arguments_};
}

Launch SumLaunch(const Operand& terms, const Operand& sums) {
  return SumOf(terms, Dimensions(terms.shape, [&](size_t d) { return sums.Repeats(d); }), sums);
}

Launch ZerosLaunch(const Operand& sums) {
  Operand unread = sums;
  unread.type = proto::F32;
  return SumOf(unread, Dimensions({0}, [](size_t) { return true; }), sums);
}

}  // namespace apcc::cuda::attention
