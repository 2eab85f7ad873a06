// What must keep its accuracy under --precision, and what `check` still catches.
#include <cmath>
#include <limits>

#include "compiler/compile.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;

constexpr const char* kPrecisions[] = {"precision: BF16", "precision: F16"};
constexpr double kLowest = std::numeric_limits<float>::lowest();

std::string TimesOnes(ProgramBuilder& b, const std::string& x, std::string_view name, int64_t rows,
                      int64_t columns) {
  return b.Op("MatMul", {x, b.Parameter(name, {rows, columns}, FillSource(1))});
}

// Both types count only to 2048.
TEST(PrecisionTest, LongSumsGoOnGrowing) {
  ProgramBuilder b;
  const std::string rows = b.Op(
      "Gather", {b.Parameter("table", {2, 2}, FillSource(1)), b.Constant(IntLiteral({4096}, {1}))});
  const std::string x = b.Op("Mul", {rows, b.Input("x", proto::F32, {4096, 2})});
  const std::string biased =
      b.Op("Add", {TimesOnes(b, x, "first", 2, 2), b.Parameter("bias", {2}, FillSource(0))});
  b.Output(SumOfAll(b, TimesOnes(b, biased, "second", 2, 1)), "loss");
  for (const std::string precision : kPrecisions) {
    const proto::Job job = MakeJob(
        "dp=2", {"x=dp,_"},
        precision +
            " output_gradients: true optimizer {kind: SGD lr: 0 loss_scaling {initial: 1}}");
    const NamedTensors outputs =
        ExpectMatchesOracle(b.program(), job, {{"x", Floats({4096, 2}, std::vector(8192, 1.0))}});
    EXPECT_THAT(outputs.at("loss").floats, ElementsAre(16384));
    EXPECT_THAT(outputs.at("bias:gradient").floats, Each(4096));
    EXPECT_THAT(outputs.at("table:gradient").floats, ElementsAre(0, 0, 8192, 8192));
  }
}

TEST(PrecisionTest, ARowThatIsAllMaskedHasEqualWeights) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {1, 4});
  const std::string masked =
      b.Op("Add", {TimesOnes(b, x, "q", 4, 4), b.Input("mask", proto::F32, {1, 4})});
  b.Output(TimesOnes(b, b.Op("Softmax", {masked}), "v", 4, 1), "y");
  for (const char* precision : kPrecisions) {
    const NamedTensors inputs = {{"x", Ramp({1, 4})},
                                 {"mask", Floats({1, 4}, std::vector(4, kLowest))}};
    EXPECT_THAT(ExpectMatchesOracle(b.program(), MakeJob("", {}, precision), inputs).at("y").floats,
                ElementsAre(1));
  }
}

TEST(PrecisionTest, AMaskThatIsAddedAndTakenAwayLeavesNoNan) {
  ProgramBuilder b;
  const std::string scores = TimesOnes(b, b.Input("x", proto::F32, {2, 2}), "q", 2, 2);
  const std::string masked =
      b.Op("Add", {scores, b.Constant(FloatLiteral({2, 2}, {0, kLowest, kLowest, kLowest}))});
  const std::string shifted = b.Op("Sub", {masked, b.Op("ReduceMax", {masked, b.Ints({1})})});
  b.Output(TimesOnes(b, b.Op("Exp", {shifted}), "v", 2, 1), "y");
  for (const char* precision : kPrecisions) {
    EXPECT_THAT(ExpectMatchesOracle(b.program(), MakeJob("", {}, precision)).at("y").floats,
                ElementsAre(1, 2));
  }
}

// 4099 is 4096 in bf16 and 4100 in f16.
TEST(PrecisionTest, AnglesAndIndicesStayExact) {
  ProgramBuilder b;
  const std::string position = b.Input("position", proto::F32, {1, 1});
  const std::string sine = b.Op("Sin", {TimesOnes(b, position, "frequency", 1, 1)});
  const std::string row = b.Op("Sub", {b.Op("Cast", {position}, {{"to", 7}}), b.Ints({4098})});
  const std::string table = b.Parameter("table", {2}, LiteralSource(FloatLiteral({2}, {0, 2})));
  b.Output(TimesOnes(b, b.Op("Mul", {sine, b.Op("Gather", {table, row})}), "w", 1, 1), "y");
  for (const char* precision : kPrecisions) {
    const NamedTensors outputs = ExpectMatchesOracle(b.program(), MakeJob("", {}, precision),
                                                     {{"position", Floats({1, 1}, {4099})}});
    EXPECT_THAT(outputs.at("y").floats, ElementsAre(DoubleNear(2 * std::sin(4099), 0x1p-7)));
  }
}

// Rounded apart, the label's two terms would be 1 and -1.
TEST(PrecisionTest, ALabelThatIsNearlyCertainKeepsItsGradient) {
  ProgramBuilder b;
  const std::string w = b.Parameter("w", {1, 2}, LiteralSource(FloatLiteral({1, 2}, {8, 0})));
  const std::string logits = b.Op("MatMul", {b.Input("x", proto::F32, {1, 1}), w});
  b.Output(b.Op("SoftmaxCrossEntropyLoss", {logits, b.Input("label", proto::I64, {1})}), "loss");
  const proto::Job job = MakeJob(
      "tp=2", {"w=_,tp"}, "precision: BF16 output_gradients: true optimizer {kind: SGD lr: 0}");
  NamedTensors inputs = {{"x", Floats({1, 1}, {1})}, {"label", {proto::I64, {1}, {}, {0}}}};
  const double other = 1 / (1 + std::exp(8));
  EXPECT_THAT(ExpectMatchesOracle(b.program(), job, inputs).at("w:gradient").floats,
              ElementsAre(DoubleNear(-other, other / 128), DoubleNear(other, other / 128)));
}

// With a factor other than 1, the values are the same, but `up` gets that share of its gradient.
proto::Program Mlp(double factor) {
  ProgramBuilder b;
  const std::string up = Linear(b, "up", b.Input("x", proto::F32, {16, 12}), 12, 24);
  const std::string live = b.Op("Mul", {up, b.Scalar(factor)});
  const std::string rest = b.NamedOp("rest", "Mul", {up, b.Scalar(1 - factor)});
  const std::string hidden = b.Op("Tanh", {b.Op("Add", {live, rest})});
  b.Output(MeanSquare(b, Linear(b, "down", hidden, 24, 8)), "loss");
  return b.program();
}

TEST(PrecisionTest, CheckPassesRoundingAndCatchesAQuarterOfAGradientLost) {
  const proto::Job job =
      MakeJob("dp=3,tp=2", {"x=dp,_", "up.weight=_,tp", "down.weight=tp,_"},
              "precision: BF16 stop_gradient: 'rest' optimizer {kind: MOMENTUM lr: 0.05}");
  ExpectMatchesOracle(Mlp(1), job);
  CheckOptions options = TestCheckOptions();
  options.compile = [](const proto::Program&, const proto::Job& of) {
    return Compile(Mlp(0.75), of);
  };
  const absl::StatusOr<CheckReport> report =
      CheckPlan(Mlp(1), job, MustCompile(Mlp(0.75), job), options);
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_FALSE(report->status().ok());
}

TEST(PrecisionTest, ActivationsTravelInSixteenBits) {
  const proto::Job job = MakeJob("tp=2", {"up.weight=_,tp", "down.weight=tp,_"},
                                 "precision: BF16 optimizer {kind: SGD}");
  const auto sums =
      Collectives(StepOf(MustSpecialize(MustCompile(Mlp(1), job), 0)), proto::ALL_REDUCE);
  ASSERT_FALSE(sums.empty());
  EXPECT_EQ(sums[0].inputs[0].type, proto::BF16);
  EXPECT_EQ(ElementCount(sums[0].inputs[0].shape), 16 * 8);
}

}  // namespace
}  // namespace apcc
