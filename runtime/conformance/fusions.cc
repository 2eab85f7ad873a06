#include "runtime/conformance/fusions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/conformance/expression_builder.h"
#include "runtime/conformance/naive_evaluator.h"

namespace apcc::runtime::fusions {
namespace {

using enum proto::ScalarFunction;
using proto::F32;
using proto::SUM;

// Values are nodes of f32. Empty strides are dense.
class Fusion {
 public:
  explicit Fusion(const Shape& shape, int row_rank = 0) : shape_(shape), row_rank_(row_rank) {}

  Shape Scalar() const { return Shape(shape_.size(), 0); }
  Shape ByColumn() const {
    Shape strides = Scalar();
    strides.back() = 1;
    return strides;
  }
  Shape ByRow() const {
    Shape strides = DenseStrides({shape_.data(), shape_.size() - 1});
    strides.push_back(0);
    return strides;
  }

  int In(ElementType type, const Shape& strides = {}) { return As(F32, Input(type, strides)); }
  int Constant(double value) { return builder_.Constant(value); }
  int operator()(proto::ScalarFunction function, int a) { return builder_.Apply(function, {a}); }
  int operator()(proto::ScalarFunction function, int a, int b) {
    return builder_.Apply(function, {a, b});
  }
  int Reduce(proto::Reduction reduction, int a) { return builder_.Reduce(reduction, a); }
  int Mean(int a) { return (*this)(DIV, Reduce(SUM, a), Constant(shape_.back())); }
  int Dropout(int a, double rate) {
    const int key = Input(proto::I64, ByRow());
    const int draw = (*this)(RANDOM, key, Input(proto::I64, ByColumn()));
    const int drops = (*this)(LESS, draw, builder_.Constant(rate * 0x1p63, proto::I64));
    return builder_.Apply(SELECT, {drops, Constant(0), (*this)(MUL, a, Constant(1 / (1 - rate)))});
  }

  void Out(int node, ElementType type, const Shape& strides = {}) {
    Store({As(type, node)}, NewView(type, strides));
  }
  void OutByRow(int node) { Store({.node = node, .per_row = true}, NewView(F32, ByRow())); }
  void OutSum(int node, const Shape& strides) { Store({node, SUM}, NewView(F32, strides)); }
  void Overwrite(int input, int node) {
    const plan::View& view = instruction_.inputs[input];
    Store({As(view.type, node)}, view);
  }

  plan::Instruction Finish() {
    instruction_.operation = builder_.Finish(stores_, row_rank_);
    return instruction_;
  }

 private:
  int Input(ElementType type, const Shape& strides) {
    const int node = builder_.Input(static_cast<int>(instruction_.inputs.size()), type);
    instruction_.inputs.push_back(NewView(type, strides));
    return node;
  }
  int As(ElementType type, int node) {
    return builder_.TypeOf(node) == type ? node : builder_.Apply(CONVERT, {node}, type);
  }
  plan::View NewView(ElementType type, const Shape& strides) {
    return {buffers_++, type, 0, shape_, strides.empty() ? DenseStrides(shape_) : strides};
  }
  void Store(const plan::Expression::Store& store, const plan::View& view) {
    stores_.push_back(store);
    instruction_.outputs.push_back(view);
  }

  Shape shape_;
  int row_rank_;
  int buffers_ = 0;
  ExpressionBuilder builder_;
  std::vector<plan::Expression::Store> stores_;
  plan::Instruction instruction_;
};

// Returns the gradient of the input, which it has stored.
int AddLayerNormGradient(Fusion& f, ElementType type) {
  const int gradient = f.In(type);
  const int weighted = f(MUL, gradient, f.In(F32, f.ByColumn()));
  const int x = f.In(type);
  const int scale = f.In(F32, f.ByRow());
  const int normal = f(MUL, f(SUB, x, f.In(F32, f.ByRow())), scale);
  const int along = f(MUL, normal, f.Mean(f(MUL, weighted, normal)));
  const int own = f(MUL, f(SUB, f(SUB, weighted, f.Mean(weighted)), along), scale);
  const int result = f(ADD, f.In(type), own);
  f.OutSum(f(MUL, gradient, normal), f.ByColumn());
  f.Out(result, type);
  return result;
}

void GiveMemory(plan::Instruction& instruction, Memory& memory) {
  std::mt19937 random(1);
  std::map<int, plan::View> placed;
  for (std::vector<plan::View>* views : {&instruction.inputs, &instruction.outputs}) {
    for (plan::View& view : *views) {
      const auto [entry, is_new] = placed.try_emplace(view.buffer);
      if (is_new) {
        entry->second =
            memory.Shifted(memory.Add(view.type, view.shape, view.strides), view.offset);
        memory.Randomize(entry->second, random);
      }
      view = entry->second;
    }
  }
}

}  // namespace

plan::Instruction LayerNorm(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width}, 1);
  const int biased = f(ADD, f.In(type), f.In(F32, f.ByColumn()));
  const int x = f(ADD, biased, f.In(type));
  const int mean = f.Mean(x);
  const int centred = f(SUB, x, mean);
  const int variance = f(ADD, f.Mean(f(MUL, centred, centred)), f.Constant(1e-5));
  const int scale = f(DIV, f.Constant(1), f(SQRT, variance));
  const int weighted = f(MUL, f(MUL, centred, scale), f.In(F32, f.ByColumn()));
  f.Out(x, type);
  f.OutByRow(mean);
  f.OutByRow(scale);
  f.Out(f(ADD, weighted, f.In(F32, f.ByColumn())), type);
  return f.Finish();
}

plan::Instruction LayerNormGradient(const Shape& shape, ElementType type, const Shape& bias) {
  Fusion f(shape, 1);
  const int result = AddLayerNormGradient(f, type);
  f.OutSum(result, bias.empty() ? f.ByColumn() : bias);
  return f.Finish();
}

plan::Instruction LayerNormAndDropoutGradient(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width}, 1);
  const int dropped = f.Dropout(AddLayerNormGradient(f, type), 0.1);
  f.Out(dropped, type);
  f.OutSum(dropped, f.ByColumn());
  return f.Finish();
}

plan::Instruction RmsNormGradient(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width}, 1);
  int gradient = f.In(type);
  for (int more = 0; more < 2; ++more) gradient = f(ADD, gradient, f.In(type));
  const int x = f.In(type);
  const int scale = f.In(F32, f.ByRow());
  const int weighted = f(MUL, gradient, f.In(F32, f.ByColumn()));
  const int along = f(MUL, f(MUL, f.Mean(f(MUL, weighted, x)), f.In(F32, f.ByRow())), x);
  f.OutSum(f(MUL, gradient, f(MUL, x, scale)), f.ByColumn());
  f.Out(f(SUB, f(ADD, f.In(type), f(MUL, weighted, scale)), along), type);
  return f.Finish();
}

plan::Instruction GeluGradient(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width});
  const int unbiased = f.In(type);
  const int x = f(ADD, unbiased, f.In(F32, f.ByColumn()));
  const int one = f.Constant(1);
  const int root = f.Constant(0.79788456);
  const int square = f(MUL, f(MUL, x, x), f.Constant(0.044715));
  const int tanh = f(TANH, f(MUL, f(MUL, x, root), f(ADD, one, square)));
  const int inner = f(MUL, root, f(ADD, one, f(MUL, square, f.Constant(3))));
  const int bend = f(MUL, f(MUL, x, inner), f(SUB, one, f(MUL, tanh, tanh)));
  const int slope = f(MUL, f(ADD, f(ADD, one, tanh), bend), f.Constant(0.5));
  const int result = f(MUL, f.In(type), slope);
  f.Overwrite(0, result);
  f.OutSum(result, f.ByColumn());
  return f.Finish();
}

plan::Instruction Softmax(const Shape& shape, ElementType type, const Shape& strides) {
  Fusion f(shape, 1);
  const int x = f.In(type, strides);
  const int power = f(EXP, f(SUB, x, f.Reduce(proto::MAX, x)));
  f.Out(f(DIV, power, f.Reduce(SUM, power)), type, strides);
  return f.Finish();
}

plan::Instruction LogSumExp(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width}, 1);
  const int x = f.In(type);
  const int most = f.Reduce(proto::MAX, x);
  const int sum = f.Reduce(SUM, f(EXP, f(SUB, x, most)));
  f.OutByRow(most);
  f.OutByRow(sum);
  f.OutByRow(f(ADD, most, f(LOG, sum)));
  return f.Finish();
}

plan::Instruction LogSumExpGradient(int64_t rows, int64_t width, ElementType type) {
  Fusion f({rows, width});
  const int x = f.In(type);
  const int power = f(EXP, f(SUB, x, f.In(F32, f.ByRow())));
  f.Overwrite(0, f(MUL, power, f.In(F32, f.ByRow())));
  return f.Finish();
}

plan::Instruction BatchNormGradient(const Shape& shape, ElementType type) {
  Fusion f(shape);
  const Shape by_channel = {0, 1, 0};
  const int gradient = f.In(type);
  const int x = f.In(type);
  const int centred = f(SUB, x, f.In(F32, by_channel));
  const int normal = f(MUL, centred, f.In(F32, by_channel));
  const int weighted = f(MUL, gradient, f.In(F32, by_channel));
  f.Overwrite(0, weighted);
  f.Overwrite(1, normal);
  f.OutSum(gradient, by_channel);
  f.OutSum(f(MUL, gradient, normal), by_channel);
  return f.Finish();
}

plan::Instruction AdamW(const Shape& shape, const Shape& gradient_strides) {
  Fusion f(shape);
  const int weight = f.In(F32);
  const int first = f.In(F32);
  const int second = f.In(F32);
  const int gradient = f.In(F32, gradient_strides);
  const auto average = [&](int old, int now, double beta) {
    return f(ADD, f(MUL, old, f.Constant(beta)), f(MUL, now, f.Constant(1 - beta)));
  };
  const int mean = average(first, gradient, 0.9);
  // Test data may be negative.
  const int square = average(f(ABS, second), f(MUL, gradient, gradient), 0.999);
  const int step = f(DIV, mean, f(ADD, f(SQRT, square), f.Constant(0.125)));
  const int decayed = f(MUL, weight, f.Constant(0.99));
  f.Overwrite(1, mean);
  f.Overwrite(2, square);
  f.Overwrite(0, f(SUB, decayed, f(MUL, step, f(EXP, f.In(F32, f.Scalar())))));
  return f.Finish();
}

plan::Instruction Sums(const Shape& shape, ElementType type, const std::vector<Shape>& strides) {
  Fusion f(shape);
  const int x = f.In(type);
  for (const Shape& of_output : strides) f.OutSum(x, of_output);
  return f.Finish();
}

plan::Instruction Copy(const Shape& shape, ElementType type, const Shape& from, const Shape& to,
                       int64_t offset) {
  ExpressionBuilder builder;
  return {.operation = builder.Finish({{builder.Input(0, type)}}),
          .inputs = {{0, type, offset, shape, from}},
          .outputs = {{1, type, 0, shape, to}}};
}

absl::Status Check(plan::Instruction instruction,
                   absl::FunctionRef<absl::Status(const plan::Instruction&, Memory&)> run) {
  Memory memory;
  GiveMemory(instruction, memory);
  const auto expected = EvaluateNaively(instruction, memory);
  ABSL_RETURN_IF_ERROR(run(instruction, memory));
  for (size_t output = 0; output < expected.size(); ++output) {
    const ElementType type = instruction.outputs[output].type;
    double largest = 0;
    for (const auto& [address, want] : expected[output]) {
      largest = std::max(largest, std::abs(want.real));
    }
    for (const auto& [address, want] : expected[output]) {
      const Number got = Number::Load(type, address);
      // Some tens of roundings in f32, which may tip the one to 16 bits.
      const double rounding =
          0x1p-18 * largest + (ByteWidth(type) == 2 ? 0x1p-7 * std::abs(want.real) : 0);
      if (got.whole == want.whole &&
          std::abs(got.real - want.real) <= (want.certain ? 0 : rounding)) {
        continue;
      }
      return absl::DataLossError(
          absl::StrCat("output ", output, ", at byte ", address - expected[output][0].first,
                       ": got ", got.real, "/", got.whole, ", want ", want.real, "/", want.whole));
    }
  }
  return absl::OkStatus();
}

}  // namespace apcc::runtime::fusions
