#include "runtime/conformance/numerics.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/element_type.h"
#include "ir/layout/random.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/expression_builder.h"
#include "runtime/conformance/memory.h"

namespace apcc::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::vector<double> Evaluate(proto::ScalarFunction function, ElementType type,
                             const std::vector<std::vector<double>>& arguments,
                             ElementType result) {
  const Shape shape = {static_cast<int64_t>(arguments[0].size())};
  Memory memory;
  ExpressionBuilder builder;
  plan::Instruction instruction{.outputs = {memory.AddDense(result, shape)}};
  std::vector<int> nodes;
  for (const std::vector<double>& values : arguments) {
    nodes.push_back(builder.Input(static_cast<int>(nodes.size()), type));
    instruction.inputs.push_back(memory.AddDense(type, shape, values));
  }
  instruction.operation = builder.Finish({{builder.Apply(function, nodes, result)}});
  ABSL_EXPECT_OK(memory.Run(instruction, 1));
  return memory.Read(instruction.outputs[0]);
}

// Once both are rounded to f32. NaN is close only to NaN.
int64_t UlpsApart(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == std::isnan(b) ? 0 : int64_t{1} << 32;
  const auto place = [](double value) {
    const int64_t magnitude = std::bit_cast<int32_t>(std::abs(static_cast<float>(value)));
    return value < 0 ? -magnitude : magnitude;
  };
  return std::abs(place(a) - place(b));
}

// The CUDA programming guide's table of errors gives at most 4 ulp for these functions.
TEST_P(NumericsTest, FunctionsAreWithinFourUlpOnAllFloats) {
  std::vector<double> inputs = {0.0,   -0.0,   1,         -1,         88.7F,
                                88.8F, -103.F, kInfinity, -kInfinity, kNaN};
  for (uint64_t bits = 1; bits >> 32 == 0; bits += 40009) {
    inputs.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  const struct {
    proto::ScalarFunction function;
    double (*exact)(double);
  } cases[] = {{proto::EXP, std::exp},
               {proto::LOG, std::log},
               {proto::TANH, std::tanh},
               {proto::ERF, std::erf},
               {proto::SIN, std::sin},
               {proto::COS, std::cos},
               {proto::ROUND, std::rint},
               {proto::LOG1P, std::log1p},
               {proto::EXPM1, std::expm1},
               {proto::TAN, std::tan},
               {proto::ASIN, std::asin},
               {proto::ACOS, std::acos},
               {proto::ATAN, std::atan},
               {proto::SINH, std::sinh},
               {proto::COSH, std::cosh},
               {proto::ASINH, std::asinh},
               {proto::ACOSH, std::acosh},
               {proto::ATANH, std::atanh},
               {proto::SIGMOID, [](double x) { return 1 / (1 + std::exp(-x)); }}};
  const Shape shape = {static_cast<int64_t>(inputs.size())};
  for (const ElementType type : {proto::F32, proto::F64}) {
    Memory memory;
    ExpressionBuilder builder;
    const int x = builder.Input(0, type);
    plan::Instruction instruction{.inputs = {memory.AddDense(type, shape, inputs)}};
    std::vector<plan::Expression::Store> stores;
    for (const auto& [function, exact] : cases) {
      stores.push_back({builder.Apply(function, {x})});
      instruction.outputs.push_back(memory.AddDense(type, shape));
    }
    instruction.operation = builder.Finish(stores);
    ABSL_ASSERT_OK(memory.Run(instruction, 1));
    for (size_t c = 0; c < stores.size(); ++c) {
      const auto& [function, exact] = cases[c];
      const std::vector<double> got = memory.Read(instruction.outputs[c]);
      const int64_t bound = function == proto::SIGMOID ? GetParam().sigmoid_ulps : 4;
      for (size_t i = 0; i < inputs.size(); ++i) {
        ASSERT_LE(UlpsApart(got[i], exact(inputs[i])), bound)
            << proto::ScalarFunction_Name(function) << " of " << inputs[i] << " is " << got[i];
      }
    }
  }
}

TEST_P(NumericsTest, HalvesRoundToTheEvenNeighbour) {
  EXPECT_THAT(Evaluate(proto::ROUND, proto::F32, {{0.5, 1.5, 2.5, -3.5, 0x1p23 - 1.5}}, proto::F32),
              ElementsAre(0, 2, 2, -4, 0x1p23 - 2));
}

TEST_P(NumericsTest, RandomBitsAndTheirComparisonAreExact) {
  const Shape shape = {3, 37};
  for (const Shape& key_strides : {Shape{37, 1}, {1, 0}}) {
    Memory memory;
    const plan::View keys = memory.Add(proto::I64, shape, key_strides);
    const plan::View counters = memory.AddDense(proto::I64, shape);
    const plan::View bits = memory.AddDense(proto::I64, shape);
    const plan::View dropped = memory.AddDense(proto::BOOL, shape);
    std::mt19937_64 random(1);
    ForEachIndex(shape, [&](const Shape& at) {
      for (const plan::View& view : {keys, counters}) {
        StoreInt(proto::I64, static_cast<int64_t>(random()), memory.At(view, at));
      }
    });
    ExpressionBuilder builder;
    const int drawn =
        builder.Apply(proto::RANDOM, {builder.Input(0, proto::I64), builder.Input(1, proto::I64)});
    const int below = builder.Apply(proto::LESS, {drawn, builder.Constant(0x1p62, proto::I64)});
    ABSL_ASSERT_OK(
        memory.Run({builder.Finish({{drawn}, {below}}), 0, {keys, counters}, {bits, dropped}}, 1));
    ForEachIndex(shape, [&](const Shape& at) {
      const auto load = [&](const plan::View& view) {
        return LoadInt(view.type, memory.At(view, at));
      };
      EXPECT_EQ(load(bits), RandomBits(load(keys), load(counters)));
      EXPECT_EQ(load(dropped) != 0, IsDropped(load(keys), load(counters), 0.5));
    });
  }
}

TEST_P(NumericsTest, MaximumAndMinimumKeepNaN) {
  for (const proto::ScalarFunction function : {proto::MAXIMUM, proto::MINIMUM}) {
    EXPECT_THAT(Evaluate(function, proto::F32, {{kNaN, 1, 2}, {1, kNaN, 2}}, proto::F32),
                ElementsAre(IsNan(), IsNan(), 2));
  }
}

TEST_P(NumericsTest, Bf16RoundsToNearestEven) {
  const std::vector<double> values = {257, 259, 257.5, -259, 1, 0, 0x1.ffp127, -kInfinity, kNaN};
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F32, {values}, proto::BF16),
              ElementsAre(256, 260, 258, -260, 1, 0, kInfinity, -kInfinity, IsNan()));
}

TEST_P(NumericsTest, DoublesRoundToHalfTypesOnlyOnce) {
  // As f32, each would be a tie.
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F64, {{257 + 0x1p-30, 0x1p-30 - 259}}, proto::BF16),
              ElementsAre(258, -258));
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F64, {{2049 + 0x1p-30, 1e300, 1e-300}}, proto::F16),
              ElementsAre(2050, kInfinity, 0));
}

// The row is too long for any back end to keep, and the first rows hide most or all of it.
TEST_P(NumericsTest, LogSumExpOfLongRowsMeetsInfinitiesAndNaN) {
  constexpr int64_t kSize = 20001;
  const Shape shape = {6, kSize};
  std::vector<double> values(2 * kSize, -kInfinity);
  values.resize(6 * kSize, -1e30);
  const auto at = [&](int row, int column) -> double& { return values[row * kSize + column]; };
  at(1, 7) = at(1, kSize - 1) = 500;
  at(2, 9000) = kInfinity;
  at(3, 0) = kNaN;
  at(4, 12345) = 1e30;
  Memory memory;
  ExpressionBuilder builder;
  const int x = builder.Input(0);
  const int shifted = builder.Apply(proto::SUB, {x, builder.Reduce(proto::MAX, x)});
  const int sum = builder.Reduce(proto::SUM, builder.Apply(proto::EXP, {shifted}));
  plan::View sums = memory.Add(proto::F32, shape, {1, 0});
  ABSL_ASSERT_OK(memory.Run({.operation = builder.Finish({{.node = sum, .per_row = true}}, 1),
                             .inputs = {memory.AddDense(proto::F32, shape, values)},
                             .outputs = {sums}},
                            1));
  sums.shape[1] = 1;
  EXPECT_THAT(memory.Read(sums), ElementsAre(IsNan(), 2, IsNan(), IsNan(), 1, kSize));
}

TEST_P(NumericsTest, AProductWithTwoUsersIsRoundedForBoth) {
  Memory memory;
  ExpressionBuilder builder;
  const int scaled = builder.Apply(proto::MUL, {builder.Input(0), builder.Constant(0.3)});
  const int shifted = builder.Apply(proto::SUB, {scaled, builder.Reduce(proto::MAX, scaled)});
  const plan::View result = memory.AddDense(proto::F32, {2});
  ABSL_ASSERT_OK(memory.Run({.operation = builder.Finish({{shifted}}, 1),
                             .inputs = {memory.AddDense(proto::F32, {2}, {7e20, 7e20})},
                             .outputs = {result}},
                            1));
  EXPECT_THAT(memory.Read(result), ElementsAre(0, 0));
}

TEST_P(NumericsTest, RowMaximumFindsNaNAnywhere) {
  constexpr int64_t kSize = 37;
  std::vector<double> values(kSize * kSize, 1);
  for (int64_t i = 0; i < kSize; ++i) values[i * kSize + i] = kNaN;
  Memory memory;
  ExpressionBuilder builder;
  const int most = builder.Reduce(proto::MAX, builder.Input(0));
  const plan::Instruction instruction{
      .operation = builder.Finish({{.node = most, .per_row = true}}, 1),
      .inputs = {memory.AddDense(proto::F32, {kSize, kSize}, values)},
      .outputs = {memory.Add(proto::F32, {kSize, kSize}, {1, 0})}};
  ABSL_ASSERT_OK(memory.Run(instruction, 1));
  EXPECT_THAT(memory.Read(instruction.outputs[0]), ::testing::Each(IsNan()));
}

TEST_P(NumericsTest, LongSumsStayAccurate) {
  constexpr int64_t kRows = 1 << 16;
  constexpr int64_t kColumns = 64;
  const Shape shape = {kRows, kColumns};
  Memory memory;
  ExpressionBuilder builder;
  const int x = builder.Input(0);
  const plan::Instruction instruction{
      .operation = builder.Finish({{x, proto::SUM}, {x, proto::SUM}}),
      .inputs = {memory.AddDense(proto::F32, shape, std::vector<double>(kRows * kColumns, 0.1))},
      .outputs = {memory.Add(proto::F32, shape, {0, 0}), memory.Add(proto::F32, shape, {0, 1})}};
  ABSL_ASSERT_OK(memory.Run(instruction, 3));
  const auto first = [&](int output) {
    return static_cast<float>(LoadDouble(proto::F32, memory.At(instruction.outputs[output], {})));
  };
  EXPECT_LE(UlpsApart(first(0), 0.1F * kRows * kColumns), GetParam().sum_ulps);
  EXPECT_LE(UlpsApart(first(1), 0.1F * kRows), GetParam().sum_ulps);
}

TEST_P(NumericsTest, PowersWithConstantExponents) {
  for (const double exponent : {0.0, 0.5, 1.0, 2.0, 3.0, -1.0}) {
    Memory memory;
    ExpressionBuilder builder;
    const int power = builder.Apply(proto::POW, {builder.Input(0), builder.Constant(exponent)});
    const plan::View values = memory.AddDense(proto::F32, {2}, {4, 0.25});
    ABSL_ASSERT_OK(memory.Run(
        {.operation = builder.Finish({{power}}), .inputs = {values}, .outputs = {values}}, 1));
    EXPECT_THAT(memory.Read(values), ElementsAre(std::pow(4, exponent), std::pow(0.25, exponent)));
  }
}

TEST_P(NumericsTest, FloatsSaturateAndThenWrap) {
  const std::vector<double> values = {kNaN, 1e30, -1e30, -2.9, 300};
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F32, {values}, proto::I64),
              ElementsAre(0, 0x1p63, -0x1p63, -2, 300));
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F32, {values}, proto::I8),
              ElementsAre(0, -1, 0, -2, 44));
  EXPECT_THAT(Evaluate(proto::CONVERT, proto::F32, {{kNaN, 0.5, -0.0}}, proto::BOOL),
              ElementsAre(1, 1, 0));
}

TEST_P(NumericsTest, IntegerDivisionNeverTraps) {
  EXPECT_THAT(Evaluate(proto::DIV, proto::I32, {{-0x1p31, 7, -7}, {-1, 0, 2}}, proto::I32),
              ElementsAre(-0x1p31, 0, -3));
  EXPECT_THAT(Evaluate(proto::DIV, proto::I64, {{-0x1p63}, {-1}}, proto::I64),
              ElementsAre(-0x1p63));
  EXPECT_THAT(Evaluate(proto::REMAINDER, proto::I32, {{-0x1p31, 7, -7}, {-1, 0, 2}}, proto::I32),
              ElementsAre(0, 0, -1));
}

TEST_P(NumericsTest, ACountOutsideTheWidthShiftsEveryBitOut) {
  const std::vector<std::vector<double>> arguments = {{-3, -3, -3, 65, 65}, {1, 8, -1, 1, 32}};
  EXPECT_THAT(Evaluate(proto::SHIFT_LEFT, proto::I8, arguments, proto::I8),
              ElementsAre(-6, 0, 0, -126, 0));
  EXPECT_THAT(Evaluate(proto::SHIFT_RIGHT, proto::I8, arguments, proto::I8),
              ElementsAre(-2, -1, -1, 32, 0));
}

TEST_P(NumericsTest, EveryNodeOfAHalfTypeIsRounded) {
  Memory memory;
  ExpressionBuilder builder;
  const int x = builder.Input(0, proto::BF16);
  const int sum = builder.Apply(proto::ADD, {x, builder.Constant(1, proto::BF16)});
  const plan::View values = memory.AddDense(proto::BF16, {2}, {254, 256});
  ABSL_ASSERT_OK(memory.Run({.operation = builder.Finish({{builder.Apply(proto::SUB, {sum, x})}}),
                             .inputs = {values},
                             .outputs = {values}},
                            1));
  EXPECT_THAT(memory.Read(values), ElementsAre(1, 0));
}

}  // namespace
}  // namespace apcc::runtime
