#include "benchmarks/gpu/kernel_cases.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/conformance/expression_builder.h"

namespace apcc::benchmarks {
namespace {

using runtime::ExpressionBuilder;

constexpr int64_t kAlignment = 256;

// A place in [0, 1), spread evenly over the first `i`. torch_kernels.py has the same.
double Scattered(int64_t i) { return static_cast<double>(i * 40503 % 65536) / 65536; }

class CaseBuilder {
 public:
  CaseBuilder(KernelCase& built, plan::RankProgram& program) : case_(built), program_(program) {}

  // [rows, columns].
  void BiasGelu() {
    ExpressionBuilder e;
    const int x = e.Apply(proto::ADD, {Widened(e, 0), Widened(e, 1)});
    const int erf = e.Apply(proto::ERF, {e.Apply(proto::MUL, {x, e.Constant(std::sqrt(0.5))})});
    const int half = e.Apply(proto::MUL, {x, e.Constant(0.5)});
    const int y = e.Apply(proto::MUL, {half, e.Apply(proto::ADD, {erf, e.Constant(1)})});
    Set(e.Finish({{Narrowed(e, y)}}), {Dense(sizes()), PerColumn()}, {Dense(sizes())});
  }

  void LayerNorm() {
    ExpressionBuilder e;
    const auto mean = [&](int node) {
      return e.Apply(proto::MUL, {e.Reduce(proto::SUM, node), e.Constant(1.0 / sizes()[1])});
    };
    const int x = Widened(e, 0);
    const int centered = e.Apply(proto::SUB, {x, mean(x)});
    const int variance = mean(e.Apply(proto::MUL, {centered, centered}));
    const int deviation = e.Apply(proto::SQRT, {e.Apply(proto::ADD, {variance, e.Constant(1e-5)})});
    const int scaled =
        e.Apply(proto::MUL, {e.Apply(proto::DIV, {centered, deviation}), Widened(e, 1)});
    const int y = e.Apply(proto::ADD, {scaled, Widened(e, 2)});
    Set(e.Finish({{Narrowed(e, y)}}, 1), {Dense(sizes()), PerColumn(), PerColumn()},
        {Dense(sizes())});
  }

  void Softmax() {
    ExpressionBuilder e;
    const int x = Widened(e, 0);
    const int exp = e.Apply(proto::EXP, {e.Apply(proto::SUB, {x, e.Reduce(proto::MAX, x)})});
    const int y = e.Apply(proto::DIV, {exp, e.Reduce(proto::SUM, exp)});
    Set(e.Finish({{Narrowed(e, y)}}, 1), {Dense(sizes())}, {Dense(sizes())});
  }

  // In f32, as a bias's gradient is.
  void ColumnSum() {
    ExpressionBuilder e;
    const int x = Widened(e, 0);
    Set(e.Finish({{x, proto::SUM}}), {Dense(sizes())},
        {Strided(Dense({sizes()[1]}, proto::F32), sizes(), {0, 1})});
  }

  // [m, k, n].
  void MatMul() {
    const Shape& s = sizes();
    Set(plan::MatMul{}, {Dense({s[0], s[1]}), Dense({s[1], s[2]})}, {Dense({s[0], s[2]})});
    case_.flops = 2.0 * ElementCount(s);
  }

  // [batch, heads, sequence, d], causal. Half of the scores count as work.
  void Attention() {
    const Shape& s = sizes();
    const Shape scores = {s[0], s[1], s[2], s[2]};
    const plan::View places = Integers({s[2]}, [](int64_t i) { return i; });
    Set(plan::Attention{.scale = 1 / std::sqrt(s[3]),
                        .comparisons = {proto::LESS_EQUAL},
                        .hidden = -std::numeric_limits<double>::infinity(),
                        .hidden_replaces = true,
                        .causal = true},
        {Dense(s), Dense(s), Dense(s), Strided(places, scores, {0, 0, 0, 1}),
         Strided(places, scores, {0, 0, 1, 0})},
        {Dense(s)});
    case_.flops = 2.0 * ElementCount(scores) * s[3];
  }

  // Five products, where the forward pass has two.
  void AttentionGradient() {
    Attention();
    std::get<plan::Attention>(case_.instruction.operation).gradients = {0, 1, 2};
    case_.instruction.inputs.push_back(case_.instruction.outputs[0]);
    case_.instruction.outputs = {Dense(sizes()), Dense(sizes()), Dense(sizes())};
    case_.flops *= 2.5;
  }

  // [batch, channels, side], with a padded 3 x 3 filter.
  void Convolution() {
    const Shape& s = sizes();
    const Shape image = {s[0], 1, s[1], s[2], s[2]};
    const WindowAxis axis{.image = s[2], .windows = s[2], .size = 3, .pad = 1};
    Set(plan::Window{proto::CONVOLVE, {axis, axis}}, {Dense(image), Dense({1, s[1], s[1], 3, 3})},
        {Dense(image)});
    case_.flops = 2.0 * ElementCount(image) * s[1] * 9;
  }

  // [picks, rows, width].
  void Embedding() {
    const Shape& s = sizes();
    Set(plan::Gather{AllRows(s[1])}, {Dense({1, 1, s[1], s[2]}), Tokens()},
        {Dense({1, 1, s[0], s[2]})});
    case_.bytes = 2.0 * s[0] * s[2] * ByteWidth(case_.type);
  }

  void EmbeddingGradient() {
    const Shape& s = sizes();
    Set(plan::ScatterAdd{AllRows(s[1])}, {Dense({1, 1, s[0], s[2]}), Tokens()},
        {Dense({1, 1, s[1], s[2]})});
  }

  // [tokens, experts, k, m].
  void Experts() {
    const Shape& s = sizes();
    Set(plan::RoutedMatMul{AllRows(s[1])},
        {Dense({s[0], s[2]}), Dense({s[1], s[2], s[3]}),
         Integers({s[0]}, [experts = s[1]](int64_t i) { return i % experts; })},
        {Dense({s[0], s[3]})});
    case_.flops = 2.0 * s[0] * s[2] * s[3];
  }

  // [rows, length, k].
  void TopK() {
    const Shape& s = sizes();
    Set(plan::TopK{}, {Dense({s[0], s[1]})}, {Dense({s[0], s[2]}, proto::I64)});
  }

 private:
  const Shape& sizes() const { return case_.sizes; }
  static plan::TableRows AllRows(int64_t rows) { return {rows, {{0, rows}}}; }
  static plan::View Strided(const plan::View& view, const Shape& shape, const Shape& strides) {
    return {view.buffer, view.type, 0, shape, strides};
  }

  plan::View Dense(const Shape& shape, ElementType type) {
    const int64_t bytes = ElementCount(shape) * ByteWidth(type);
    program_.buffers.push_back({.type = type, .offset = end_, .bytes = bytes});
    end_ += (bytes / kAlignment + 1) * kAlignment;
    program_.arena_bytes = std::max(program_.arena_bytes, end_);
    case_.bytes += bytes;
    return {static_cast<int>(program_.buffers.size()) - 1, type, 0, shape, DenseStrides(shape)};
  }
  plan::View Dense(const Shape& shape) { return Dense(shape, case_.type); }
  plan::View PerColumn() { return Strided(Dense({sizes()[1]}), sizes(), {0, 1}); }
  plan::View Integers(const Shape& shape, std::function<int64_t(int64_t)> value) {
    const plan::View view = Dense(shape, proto::I64);
    case_.integers[view.buffer] = std::move(value);
    return view;
  }
  // As skewed as words are: row r has a share of about 1 / r.
  plan::View Tokens() {
    return Integers({1, sizes()[0]}, [rows = sizes()[1]](int64_t i) {
      return static_cast<int64_t>(std::pow(rows, Scattered(i))) - 1;
    });
  }

  int Widened(ExpressionBuilder& e, int input) const {
    const int node = e.Input(input, case_.type);
    return case_.type == proto::F32 ? node : e.Apply(proto::CONVERT, {node}, proto::F32);
  }
  int Narrowed(ExpressionBuilder& e, int node) const {
    return case_.type == proto::F32 ? node : e.Apply(proto::CONVERT, {node}, case_.type);
  }

  void Set(plan::Operation operation, std::vector<plan::View> inputs,
           std::vector<plan::View> outputs) {
    case_.instruction = {.operation = std::move(operation),
                         .inputs = std::move(inputs),
                         .outputs = std::move(outputs),
                         .name = case_.name};
  }

  KernelCase& case_;
  plan::RankProgram& program_;
  int64_t end_ = 0;
};

struct Recipe {
  const char* name;
  void (CaseBuilder::*build)();
  Shape sizes;
  Shape quick_sizes;
};

}  // namespace

std::vector<KernelCase> AddKernelCases(bool quick, plan::RankProgram& program) {
  using B = CaseBuilder;
  const std::vector<Recipe> recipes = {
      {"bias_gelu", &B::BiasGelu, {32768, 3072}, {16, 96}},
      {"layer_norm", &B::LayerNorm, {131072, 768}, {16, 96}},
      {"softmax", &B::Softmax, {2048, 50257}, {4, 501}},
      {"column_sum", &B::ColumnSum, {32768, 3072}, {16, 96}},
      {"matmul", &B::MatMul, {8192, 768, 3072}, {32, 16, 24}},
      {"matmul", &B::MatMul, {8192, 4096, 4096}, {32, 32, 32}},
      {"attention", &B::Attention, {8, 12, 1024, 64}, {1, 2, 32, 16}},
      {"attention_gradient", &B::AttentionGradient, {8, 12, 1024, 64}, {1, 2, 32, 16}},
      {"convolution", &B::Convolution, {64, 128, 56}, {2, 8, 6}},
      {"embedding", &B::Embedding, {32768, 50257, 2048}, {100, 50, 16}},
      {"embedding_gradient", &B::EmbeddingGradient, {32768, 50257, 2048}, {100, 50, 16}},
      {"experts", &B::Experts, {8192, 8, 2048, 4096}, {40, 4, 16, 24}},
      {"top_k", &B::TopK, {2048, 50257, 50}, {4, 501, 50}},
  };
  std::vector<KernelCase> cases;
  for (const Recipe& recipe : recipes) {
    for (const ElementType type : {proto::F32, proto::BF16}) {
      cases.push_back({recipe.name, type, quick ? recipe.quick_sizes : recipe.sizes});
      (CaseBuilder(cases.back(), program).*recipe.build)();
    }
  }
  return cases;
}

}  // namespace apcc::benchmarks
