#include "compiler/estimate/kernel_work.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <variant>
#include <vector>

#include "absl/functional/overload.h"
#include "ir/plan/custom.h"
#include "ir/plan/footprint.h"

namespace apcc {
namespace {

using plan::Instruction;
using plan::View;

// Ten rounds of Philox, each with two wide products and two mixes. A row shares the keys.
constexpr double kOperationsOfRandom = 40;

double Bytes(int64_t elements, ElementType type) {
  return static_cast<double>(elements) * static_cast<double>(ByteWidth(type));
}

double Elements(const std::vector<View>& views, size_t index) {
  return index < views.size() ? static_cast<double>(ElementCount(views[index].shape)) : 0;
}

// A negative `dim` counts from the end.
double Length(const std::vector<View>& views, size_t index, int64_t dim) {
  if (index >= views.size()) return 0;
  const Shape& shape = views[index].shape;
  if (dim < 0) dim += std::ssize(shape);
  return dim >= 0 && dim < std::ssize(shape) ? static_cast<double>(shape[dim]) : 0;
}

// Where the indices send the vectors is not known, so each row of the table gets as many.
double ShareOfVectors(const plan::TableRows& rows) {
  int64_t held = 0;
  for (const Run& run : rows.held) held += run.length;
  return held == 0 ? 0 : static_cast<double>(held) / static_cast<double>(rows.total);
}

// Each element of the filter meets each window of each image.
double ConvolutionProducts(const Instruction& instruction, const plan::Window& window) {
  if (!IsConvolution(window.kind)) return 0;
  const double filter = window.kind == proto::CONVOLVE_FILTER_GRADIENT
                            ? Elements(instruction.outputs, 0)
                            : Elements(instruction.inputs, 1);
  double products = filter * Length(instruction.inputs, 0, 0);
  for (const WindowAxis& axis : window.axes) products *= static_cast<double>(axis.windows);
  return products;
}

// The backward pass computes the scores again.
double AttentionProducts(const std::vector<View>& in, const plan::Attention& attention) {
  const double query_width = Length(in, 0, -1);
  if (query_width == 0) return 0;
  const double by_keys = Elements(in, 0) * Length(in, 1, -2);
  const double by_values = by_keys / query_width * Length(in, 2, -1);
  if (attention.gradients.empty()) return by_keys + by_values;
  constexpr int kValues = 2;
  double products = by_keys;
  bool needs_score_gradient = false;
  for (int input : attention.gradients) {
    if (input <= kValues) products += input == kValues ? by_values : by_keys;
    needs_score_gradient = needs_score_gradient || input != kValues;
  }
  return products + (needs_score_gradient ? by_values : 0);
}

// Rounds up. The bound is far above what any device could hold.
int64_t Count(double count) { return static_cast<int64_t>(std::ceil(std::min(count, 0x1p52))); }

// Of all but the last two dimensions.
double Batch(const std::vector<View>& views) {
  return Elements(views, 0) / std::max(1.0, Length(views, 0, -2) * Length(views, 0, -1));
}

MatMulShape ShapeOfMatMul(const Instruction& instruction) {
  const std::vector<View>& out = instruction.outputs;
  return {Count(Batch(out)), Count(Length(out, 0, -2)), Count(Length(out, 0, -1)),
          Count(Length(instruction.inputs, 0, -1))};
}

// A product for each of the rank's matrices, with an equal share of the vectors.
MatMulShape ShapeOfRouted(const Instruction& instruction, const plan::TableRows& rows,
                          bool is_outer) {
  const std::vector<View>& in = instruction.inputs;
  const auto total = static_cast<double>(std::max<int64_t>(rows.total, 1));
  const int64_t held = std::llround(ShareOfVectors(rows) * total);
  const int64_t vectors = Count(Length(in, 0, 0) / total);
  const int64_t from = Count(Length(in, 0, -1));
  const int64_t to = Count(Length(instruction.outputs, 0, -1));
  return is_outer ? MatMulShape{held, from, to, vectors} : MatMulShape{held, vectors, to, from};
}

// The product of the unfolded image and the filter, or one of its two gradients.
MatMulShape ShapeOfConvolution(const Instruction& instruction, const plan::Window& window) {
  const bool writes_filter = window.kind == proto::CONVOLVE_FILTER_GRADIENT;
  const std::vector<View>& views = writes_filter ? instruction.outputs : instruction.inputs;
  const size_t filter = writes_filter ? 0 : 1;
  double positions = Length(instruction.inputs, 0, 0);
  double taps = Length(views, filter, 2);
  for (const WindowAxis& axis : window.axes) {
    positions *= static_cast<double>(axis.windows);
    taps *= static_cast<double>(axis.size);
  }
  const int64_t groups = Count(Length(views, filter, 0));
  const int64_t channels = Count(Length(views, filter, 1));
  if (writes_filter) return {groups, channels, Count(taps), Count(positions)};
  if (window.kind == proto::CONVOLVE) return {groups, Count(positions), channels, Count(taps)};
  return {groups, Count(positions), Count(taps), channels};
}

AttentionShape ShapeOfAttention(const std::vector<View>& in, const plan::Attention& attention) {
  return {.batch = Count(Batch(in)),
          .queries = Count(Length(in, 0, -2)),
          .keys = Count(Length(in, 1, -2)),
          .key_width = Count(Length(in, 0, -1)),
          .value_width = Count(Length(in, 2, -1)),
          .causal = attention.causal,
          .window = attention.window,
          .backward = !attention.gradients.empty(),
          .operations_per_score = attention.dropout > 0 ? kOperationsOfRandom : 0};
}

bool IsTranscendental(proto::ScalarFunction function) {
  return function >= proto::EXP && function <= proto::ATANH && function != proto::FLOOR &&
         function != proto::ROUND;
}

// A node that is the same all along a row is computed once for each row.
ScalarWork WorkOfFused(const Instruction& instruction, const plan::Fused& fused) {
  using Kind = plan::Expression::Node::Kind;
  const double points = Elements(instruction.outputs, 0);
  if (points == 0) return {};
  double rows = points;
  for (int d = 1; d <= std::min<int64_t>(fused.row_rank, std::ssize(instruction.outputs[0].shape));
       ++d) {
    rows /= std::max(1.0, Length(instruction.outputs, 0, -d));
  }
  ScalarWork work;
  std::vector<bool> varies;
  auto at = [&](int node) { return node >= 0 && node < std::ssize(varies) && varies[node]; };
  for (const plan::Expression::Node& node : fused.expression->nodes) {
    bool at_each_point = std::ranges::any_of(node.arguments, at);
    if (node.kind == Kind::kInput && node.input < std::ssize(instruction.inputs)) {
      const View& view = instruction.inputs[node.input];
      at_each_point =
          fused.row_rank > std::ssize(view.shape) || !plan::IsFixedAlongRow(view, fused.row_rank);
    }
    varies.push_back(at_each_point && node.kind != Kind::kRowReduction);
    if (node.kind == Kind::kConstant) continue;
    const double count = at_each_point ? points : rows;
    if (IsTranscendental(node.function)) {
      work.transcendentals += count;
    } else {
      work.elementwise += count * (node.function == proto::RANDOM ? kOperationsOfRandom : 1);
    }
  }
  return work;
}

}  // namespace

ElementType MainType(const Instruction& instruction) {
  if (!instruction.inputs.empty()) return instruction.inputs[0].type;
  return instruction.outputs.empty() ? proto::F32 : instruction.outputs[0].type;
}

double BytesOfViews(absl::Span<const View> views) {
  double bytes = 0;
  for (const View& view : views) bytes += Bytes(ElementCount(view.shape), view.type);
  return bytes;
}

double BytesTouched(const Instruction& instruction) {
  const std::vector<View>& in = instruction.inputs;
  const std::vector<View>& out = instruction.outputs;
  // These read only what they pick.
  if (std::holds_alternative<plan::Gather>(instruction.operation) ||
      std::holds_alternative<plan::Reblock>(instruction.operation)) {
    return 2 * BytesOfViews(out);
  }
  if (std::holds_alternative<plan::ScatterAdd>(instruction.operation) && in.size() == 3 &&
      !out.empty() && in[2] == out[0]) {
    return 3 * BytesOfViews({in[0]});
  }
  double bytes = 0;
  auto add = [&](const std::optional<plan::Footprint>& footprint, const View& view) {
    if (footprint) bytes += Bytes(footprint->count(), view.type);
  };
  for (size_t i = 0; i < in.size(); ++i) add(plan::InputFootprint(instruction, i), in[i]);
  for (size_t i = 0; i < out.size(); ++i) add(plan::OutputFootprint(instruction, i), out[i]);
  return bytes;
}

double MatMulFlops(const Instruction& instruction) {
  const std::vector<View>& in = instruction.inputs;
  const std::vector<View>& out = instruction.outputs;
  const absl::Overload products{
      [&](const plan::MatMul&) { return Elements(out, 0) * Length(in, 0, -1); },
      [&](const plan::RoutedMatMul& routed) {
        return Elements(in, 0) * Length(out, 0, -1) * ShareOfVectors(routed.rows);
      },
      [&](const plan::RoutedOuter& routed) {
        return Elements(in, 0) * Length(in, 1, -1) * ShareOfVectors(routed.rows);
      },
      [&](const plan::Window& window) { return ConvolutionProducts(instruction, window); },
      [&](const plan::Attention& attention) { return AttentionProducts(in, attention); },
      [](const auto&) { return 0.0; }};
  return 2 * std::visit(products, instruction.operation);
}

double KernelSeconds(const KernelPrices& prices, const Instruction& instruction) {
  const ElementType type = MainType(instruction);
  const double bytes = BytesTouched(instruction);
  auto product = [&](const MatMulShape& shape) { return prices.MatMul(shape, type, bytes); };
  const absl::Overload seconds{
      [&](const plan::MatMul&) { return product(ShapeOfMatMul(instruction)); },
      [&](const plan::RoutedMatMul& routed) {
        return product(ShapeOfRouted(instruction, routed.rows, /*is_outer=*/false));
      },
      [&](const plan::RoutedOuter& routed) {
        return product(ShapeOfRouted(instruction, routed.rows, /*is_outer=*/true));
      },
      [&](const plan::Window& window) {
        if (!IsConvolution(window.kind)) return prices.MemoryBound(bytes);
        return prices.Convolution(ShapeOfConvolution(instruction, window), type, bytes);
      },
      [&](const plan::Attention& attention) {
        return prices.Attention(ShapeOfAttention(instruction.inputs, attention), type, bytes);
      },
      [&](const plan::Fused& fused) {
        return prices.MemoryBound(bytes, WorkOfFused(instruction, fused));
      },
      [&](const plan::Custom& custom) {
        const double flops = custom.flops * plan::CustomPoints(instruction).value_or(0);
        return prices.MemoryBound(bytes, {.elementwise = flops});
      },
      [&](const auto&) { return prices.MemoryBound(bytes); }};
  return std::visit(seconds, instruction.operation);
}

}  // namespace apcc
