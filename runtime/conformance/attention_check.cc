#include "runtime/conformance/attention_check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <variant>
#include <vector>

#include "absl/status/status_matchers.h"
#include "gtest/gtest.h"
#include "ir/layout/random.h"

namespace apcc::runtime {
namespace {

constexpr int kQueries = 0;
constexpr int kKeys = 1;
constexpr int kValues = 2;
constexpr int kFirstBias = 3;

struct Sum {
  double value = 0;
  // Of the terms, before they cancel.
  double magnitude = 0;
  // Of what tensor cores round to 16 bits on the way.
  double rounded = 0;

  void Add(const Sum& term, double times) {
    value += term.value * times;
    magnitude += term.magnitude * std::abs(times);
    rounded += term.rounded * std::abs(times);
  }
};

template <typename T>
using Matrix = std::vector<std::vector<T>>;

double Dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

bool Holds(proto::ScalarFunction comparison, int64_t a, int64_t b) {
  if (a == b) return comparison == proto::EQUAL || comparison == proto::LESS_EQUAL;
  return a < b ? comparison != proto::EQUAL : comparison == proto::NOT_EQUAL;
}

// One index of the batch.
class Head {
 public:
  Head(Memory& memory, const plan::Instruction& instruction, const Shape& batch)
      : memory_(memory),
        op_(std::get<plan::Attention>(instruction.operation)),
        inputs_(instruction.inputs),
        batch_(batch),
        smallest_normal_(inputs_[kQueries].type == proto::F16 ? 0x1p-14 : 0) {
    for (int input = 0; input < kFirstBias + op_.biases; ++input)
      floats_.push_back(Read(inputs_[input]));
    if (!op_.gradients.empty()) upstream_ = Read(inputs_.back());
    for (const plan::View& view : instruction.outputs) {
      outputs_.emplace_back(view.shape[batch.size()], std::vector<Sum>(view.shape.back()));
    }
    for (int64_t i = 0; i < std::ssize(floats_[kQueries]); ++i) EvaluateRow(i);
  }

  const Matrix<Sum>& output(size_t number) const { return outputs_[number]; }

 private:
  Matrix<double> Read(const plan::View& view) const {
    Matrix<double> matrix(view.shape[batch_.size()]);
    ForEachIndex({std::ssize(matrix), view.shape.back()}, [&](const Shape& at) {
      matrix[at[0]].push_back(LoadDouble(view.type, memory_.At(view, Joined(batch_, at))));
    });
    return matrix;
  }

  bool IsVisible(int64_t i, int64_t j) const {
    const Shape at = Joined(batch_, {i, j});
    size_t input = kFirstBias + op_.biases;
    const auto next = [&] {
      const plan::View& view = inputs_[input++];
      return LoadInt(view.type, memory_.At(view, at));
    };
    bool visible = true;
    for (int mask = 0; mask < op_.masks; ++mask) visible &= next() != 0;
    for (const proto::ScalarFunction comparison : op_.comparisons) {
      const int64_t left = next();
      visible &= Holds(comparison, left, next());
    }
    return visible;
  }

  double DropFactor(int64_t i, int64_t j) const {
    if (op_.dropout == 0) return 1;
    const plan::View& keys =
        inputs_[kFirstBias + op_.biases + op_.masks + 2 * op_.comparisons.size()];
    const int64_t key = LoadInt(proto::I64, memory_.At(keys, Joined(batch_, {i})));
    return IsDropped(key, j, op_.dropout) ? 0 : 1 / (1 - op_.dropout);
  }

  // Empty for a row of zeros.
  std::vector<double> Weights(int64_t i) const {
    std::vector<double> weights;
    for (int64_t j = 0; j < std::ssize(floats_[kKeys]); ++j) {
      double score = op_.scale * Dot(floats_[kQueries][i], floats_[kKeys][j]);
      for (int bias = 0; bias < op_.biases; ++bias) score += floats_[kFirstBias + bias][i][j];
      weights.push_back(IsVisible(i, j) ? score : op_.hidden + (op_.hidden_replaces ? 0 : score));
    }
    const double most = std::ranges::max(weights);
    if (most == -std::numeric_limits<double>::infinity() && op_.zero_if_all_hidden) return {};
    for (double& weight : weights) weight = std::exp(weight - most);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
    return weights;
  }

  static void AddRow(std::vector<Sum>& sums, const Sum& term, double times,
                     const std::vector<double>& row) {
    for (size_t c = 0; c < row.size(); ++c) sums[c].Add(term, times * row[c]);
  }
  Sum Term(double weight) const {
    return {weight, weight, weight > 0 ? weight + smallest_normal_ : 0};
  }

  void EvaluateRow(int64_t i) {
    const std::vector<double> weights = Weights(i);
    std::vector<double> factors;
    std::vector<Sum> result(floats_[kValues][0].size());
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      AddRow(result, Term(weights[j]), factors.emplace_back(DropFactor(i, j)), floats_[kValues][j]);
    }
    if (op_.gradients.empty()) {
      outputs_[0][i] = result;
      return;
    }
    // A kernel may take the mean slope from a rounded result, of rounded weights.
    Sum mean;
    std::vector<double> slopes;
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      mean.Add(Term(weights[j]),
               slopes.emplace_back(factors[j] * Dot(upstream_[i], floats_[kValues][j])));
    }
    for (size_t c = 0; c < result.size(); ++c)
      mean.rounded += std::abs(upstream_[i][c] * result[c].value);
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      const double excess = slopes[j] - mean.value;
      // Values and gradients are at most 1, so a slope is at most about their columns.
      Sum slope = {weights[j] * excess, weights[j] * static_cast<double>(result.size()),
                   Term(weights[j] * (std::abs(excess) + mean.rounded)).rounded};
      if (op_.hidden_replaces && !IsVisible(i, j)) slope = {};
      for (size_t output = 0; output < op_.gradients.size(); ++output) {
        const int input = op_.gradients[output];
        Matrix<Sum>& sums = outputs_[output];
        if (input == kQueries) AddRow(sums[i], slope, op_.scale, floats_[kKeys][j]);
        if (input == kKeys) AddRow(sums[j], slope, op_.scale, floats_[kQueries][i]);
        if (input == kValues) AddRow(sums[j], Term(weights[j]), factors[j], upstream_[i]);
        if (input >= kFirstBias) sums[i][j].Add({slope.value, slope.magnitude}, 1);
      }
    }
  }

  Memory& memory_;
  const plan::Attention& op_;
  const std::vector<plan::View>& inputs_;
  const Shape& batch_;
  // Below this, rounding errs by as much as it does here.
  double smallest_normal_;
  // The inputs up to the last bias.
  std::vector<Matrix<double>> floats_;
  Matrix<double> upstream_;
  std::vector<Matrix<Sum>> outputs_;
};

using Expectations = std::map<const std::byte*, Sum>;

std::vector<Expectations> Expect(Memory& memory, const plan::Instruction& instruction) {
  const std::vector<plan::View>& outputs = instruction.outputs;
  std::vector<Expectations> want(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Shape kept = outputs[i].shape;
    for (size_t d = 0; d < kept.size(); ++d) kept[d] = outputs[i].strides[d] == 0 ? 1 : kept[d];
    ForEachIndex(kept, [&](const Shape& at) { want[i][memory.At(outputs[i], at)] = {}; });
  }
  const Shape& shape = instruction.inputs[kQueries].shape;
  ForEachIndex({shape.begin(), shape.end() - 2}, [&](const Shape& batch) {
    const Head head(memory, instruction, batch);
    for (size_t i = 0; i < outputs.size(); ++i) {
      ForEachIndex({outputs[i].shape.end() - 2, outputs[i].shape.end()}, [&](const Shape& at) {
        want[i].at(memory.At(outputs[i], Joined(batch, at))).Add(head.output(i)[at[0]][at[1]], 1);
      });
    }
  });
  return want;
}

// The error of the arithmetic, and of one rounding to the output's type. A GPU's tensor cores take
// weights and slopes in the operands' 16 bits, and cuDNN rounds each head's term of a group's sum.
double Tolerance(ElementType operands, ElementType output, const Sum& want) {
  static const std::map<ElementType, double> kRoundings = {
      {proto::F64, 0}, {proto::F32, 0x1p-24}, {proto::F16, 0x1p-11}, {proto::BF16, 0x1p-8}};
  const double arithmetic = operands == proto::F64 ? 1e-13 : 1e-5;
  const bool on_tensor_cores = BackendCompilesKernels() && ByteWidth(operands) == 2;
  const double on_the_way = on_tensor_cores ? 2 * kRoundings.at(operands) * want.rounded : 0;
  const double underflow = output == proto::F16 ? 0x1p-24 : 0;
  return arithmetic * want.magnitude + on_the_way + kRoundings.at(output) * std::abs(want.value) +
         underflow;
}

}  // namespace

Shape Joined(Shape batch, const Shape& rest) {
  batch.insert(batch.end(), rest.begin(), rest.end());
  return batch;
}

void CheckAttention(Memory& memory, const plan::Instruction& instruction) {
  const std::vector<Expectations> want = Expect(memory, instruction);
  std::vector<double> on_one_thread;
  for (const int threads : {1, 3}) {
    ABSL_ASSERT_OK(memory.Run(instruction, threads));
    size_t next = 0;
    for (size_t i = 0; i < want.size(); ++i) {
      const ElementType type = instruction.outputs[i].type;
      for (const auto& [address, sum] : want[i]) {
        const double got = LoadDouble(type, address);
        if (threads == 1) on_one_thread.push_back(got);
        const double first = on_one_thread[next++];
        ASSERT_EQ(std::isnan(got), std::isnan(sum.value)) << "output " << i;
        if (std::isnan(got)) continue;
        ASSERT_EQ(got, first) << "output " << i;
        ASSERT_NEAR(got, sum.value, Tolerance(instruction.inputs[kQueries].type, type, sum))
            << "output " << i;
      }
    }
  }
}

}  // namespace apcc::runtime
