// Faults that other systems have had, each a local quantity standing in for a global one.
#include <deque>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

runtime::Session StepOnce(const plan::Plan& plan, const NamedTensors& inputs, uint64_t seed = 0) {
  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan, {.seed = seed});
  CHECK_OK(session);
  std::deque<std::string> bytes;
  runtime::TensorViews views;
  for (const auto& [name, input] : inputs) {
    views[name] = {input.type, input.shape, bytes.emplace_back(input.ToBytes())};
  }
  CHECK_OK(session->Step(views));
  return *std::move(session);
}

std::vector<double> ShardOf(const runtime::Session& session, std::string_view name, int64_t rank) {
  return FloatsRead(session.ReadShard(name, rank));
}

std::vector<double> MeanOverTwoRanks(int64_t rows) {
  ProgramBuilder b;
  b.Output(b.Op("ReduceMean", {b.Input("x", proto::F32, {rows, 4})}, {{"keepdims", 0}}), "y");
  return ExpectMatchesOracle(b.program(), MakeJob("a=2", {"x=a,_"}), {{"x", Ramp({rows, 4})}})["y"]
      .floats;
}

TEST(LayoutFaultsTest, MeanOfUnevenShards) { EXPECT_THAT(MeanOverTwoRanks(3), ElementsAre(5.5)); }

TEST(LayoutFaultsTest, MeanWithAnEmptyShard) { EXPECT_THAT(MeanOverTwoRanks(1), ElementsAre(1.5)); }

TEST(LayoutFaultsTest, AConstantIsAddedToAPartialSumOnce) {
  ProgramBuilder b;
  b.Output(b.Op("Add", {SumOfAll(b, b.Input("x", proto::F32, {10})), b.Scalar(10)}), "y");
  auto outputs = ExpectMatchesOracle(b.program(), MakeJob("a=2", {"x=a"}), {{"x", Ramp({10})}});
  EXPECT_THAT(outputs["y"].floats, ElementsAre(55));
}

TEST(LayoutFaultsTest, ReluSeesTheWholeSum) {
  ProgramBuilder b;
  b.Output(b.Op("Relu", {SumOfAll(b, b.Input("x", proto::F32, {2}))}), "y");
  auto outputs =
      ExpectMatchesOracle(b.program(), MakeJob("a=2", {"x=a"}), {{"x", Floats({2}, {3, -5})}});
  EXPECT_THAT(outputs["y"].floats, ElementsAre(0));
}

TEST(LayoutFaultsTest, ARowParallelBiasAndItsGradientCountOnce) {
  ProgramBuilder b;
  const std::string y =
      b.Op("Gemm", {b.Input("x", proto::F32, {2, 4}), b.Parameter("w", {4, 3}, FillSource(1)),
                    b.Parameter("b", {3}, LiteralSource(FloatLiteral({3}, {1, 2, 3})))});
  b.Output(y, "y");
  b.Output(SumOfAll(b, y), "loss");
  const plan::Plan plan = MustCompile(
      b.program(),
      MakeJob("tp=2", {"x=_,tp", "w=tp,_"}, "optimizer { kind: SGD lr: 1 } keep_outputs: 'y'"));
  EXPECT_EQ(Collectives(StepOf(MustSpecialize(plan, 0)), proto::ALL_REDUCE).size(), 1);

  const runtime::Session session =
      StepOnce(plan, {{"x", Floats({2, 4}, std::vector<double>(8, 1))}});
  for (int64_t rank : {0, 1}) {
    EXPECT_THAT(ShardOf(session, "y", rank), ElementsAre(5, 6, 7, 5, 6, 7));
    // [1, 2, 3] less a gradient of [2, 2, 2].
    EXPECT_THAT(ShardOf(session, "b", rank), ElementsAre(-1, 0, 1));
  }
}

TEST(LayoutFaultsTest, AMixedReshardLosesNoReduction) {
  // Rank r holds x[r], filled with r + 1, so the sum starts out partial over both axes.
  ProgramBuilder b;
  b.Output(b.Op("ReduceSum", {b.Input("x", proto::F32, {4, 4, 4}), b.Ints({0})}, {{"keepdims", 0}}),
           "y");
  HostTensor x = HostTensor::Zeros(proto::F32, {4, 4, 4});
  for (int rank = 0; rank < 4; ++rank) std::fill_n(&x.floats[16 * rank], 16, rank + 1);
  const proto::Job job = MakeJob("a=2,b=2", {"x=a+b,_,_", "y=a,_"});
  auto outputs = ExpectMatchesOracle(b.program(), job, {{"x", x}});
  EXPECT_THAT(outputs["y"].floats, ::testing::AllOf(::testing::SizeIs(16), Each(10)));
  const auto step = StepOf(MustSpecialize(MustCompile(b.program(), job), 3));
  EXPECT_EQ(Collectives(step, proto::REDUCE_SCATTER).size(), 1);
  EXPECT_EQ(Collectives(step, proto::ALL_REDUCE).size(), 1);
}

TEST(LayoutFaultsTest, LabelSmoothingSpreadsOverTheWholeVocabulary) {
  ProgramBuilder b;
  b.Output(b.Op("SoftmaxCrossEntropyLoss",
                {b.Input("logits", proto::F32, {1, 8}), b.Constant(IntLiteral({1}, {2}))},
                {{"label_smoothing", 0.1}}),
           "loss");
  const plan::Plan plan = MustCompile(b.program(), MakeJob("tp=2", {"logits=_,tp"}));
  const runtime::Session session = StepOnce(plan, {{"logits", Ramp({1, 8})}});
  for (int64_t rank : {0, 1}) {
    EXPECT_THAT(ShardOf(session, "loss", rank), ElementsAre(DoubleNear(5.30834, 1e-5)));
  }
  EXPECT_THAT(Collectives(StepOf(MustSpecialize(plan, 0)), proto::ALL_GATHER), IsEmpty());
}

TEST(LayoutFaultsTest, AKeyHeadOnTwoRanksSumsItsGradients) {
  ProgramBuilder b;
  const std::string q = b.Parameter("q", {1, 8, 6, 4}, NormalSource(1));
  const std::string k = b.Parameter("k", {1, 2, 6, 4}, NormalSource(1));
  const std::string v = b.Parameter("v", {1, 2, 6, 4}, NormalSource(1));
  b.Output(MeanSquare(b, b.Op("Attention", {q, k, v}, {{"is_causal", 1}})));
  const proto::Job job = MakeJob("tp=4", {"q=_,tp,_,_"}, "optimizer { kind: SGD lr: 1 }");
  ExpectMatchesOracle(b.program(), job);

  const plan::Plan plan = MustCompile(b.program(), job);
  const runtime::Session session = StepOnce(plan, {});
  EXPECT_EQ(ShardOf(session, "k", 0).size(), 6 * 4);
  EXPECT_EQ(ShardOf(session, "k", 0), ShardOf(session, "k", 1));
  EXPECT_EQ(ShardOf(session, "k", 2), ShardOf(session, "k", 3));
  EXPECT_NE(ShardOf(session, "k", 1), ShardOf(session, "k", 2));
  EXPECT_THAT(Collectives(StepOf(MustSpecialize(plan, 0)), proto::ALL_GATHER), IsEmpty());
}

TEST(LayoutFaultsTest, AReshardNeverHoldsTheWholeTensor) {
  ProgramBuilder b;
  b.Output(b.Op("Neg", {b.Input("x", proto::F32, {16, 16, 16})}), "y");
  const proto::Job job = MakeJob("x=4,y=2", {"x=y,_,x", "y=_,x+y,_"});
  ExpectMatchesOracle(b.program(), job);
  for (const plan::Buffer& buffer : MustSpecialize(MustCompile(b.program(), job), 0).buffers) {
    EXPECT_LE(buffer.bytes, 4096 / 8 * sizeof(float)) << buffer.name;
  }
}

TEST(LayoutFaultsTest, DropoutHasOneMaskInEveryLayout) {
  ProgramBuilder b;
  b.Output(TrainingDropout(b, b.Input("x", proto::F32, {8, 16}), 0.5), "y");
  auto mask = [&](const proto::Job& job, uint64_t seed) {
    const runtime::Session session = StepOnce(
        MustCompile(b.program(), job), {{"x", Floats({8, 16}, std::vector<double>(128, 1))}}, seed);
    return FloatsRead(session.ReadTensor("y"));
  };
  const std::vector<double> expected = mask(MakeJob("", {}), 7);
  const auto kept = std::ranges::count(expected, 2);
  EXPECT_EQ(kept + std::ranges::count(expected, 0), 128);
  // Four standard deviations of 128 fair draws.
  EXPECT_NEAR(static_cast<double>(kept), 64, 23);
  EXPECT_NE(mask(MakeJob("", {}), 8), expected);
  for (const std::string spec : {"_,_", "a,_", "b,_", "_,a", "_,b", "a,b", "b,a", "a+b,_", "b+a,_",
                                 "_,a+b", "_,b+a", "2*4{a},4*4{b}"}) {
    EXPECT_EQ(mask(MakeJob("a=2,b=2", {"x=" + spec}), 7), expected) << spec;
  }
}

TEST(LayoutFaultsTest, BatchNormTakesTheWholeBatchsStatistics) {
  ProgramBuilder b;
  const std::vector<std::string> results =
      b.MultiOp(3, "BatchNormalization",
                {b.Input("x", proto::F32, {5, 1}), b.Parameter("scale", {1}, FillSource(1)),
                 b.Parameter("bias", {1}, FillSource(0)), b.Parameter("mean", {1}, FillSource(0)),
                 b.Parameter("variance", {1}, FillSource(0))},
                {{"training_mode", 1}, {"momentum", 0.5}, {"epsilon", 8.0}});
  b.Output(results[0], "y");
  proto::Program program = b.program();
  for (int statistic : {1, 2}) {
    program.mutable_parameters(statistic + 1)->set_buffer(true);
    program.mutable_parameters(statistic + 1)->set_next(results[statistic]);
  }
  const runtime::Session session = StepOnce(MustCompile(program, MakeJob("dp=2", {"x=dp,_"})),
                                            {{"x", Floats({5, 1}, {0, 2, 4, 6, 8})}});
  // (x - 4) / sqrt(8 + 8)
  EXPECT_THAT(ShardOf(session, "y", 0), ElementsAre(-1, -0.5, 0));
  EXPECT_THAT(ShardOf(session, "y", 1), ElementsAre(0.5, 1));
  for (int64_t rank : {0, 1}) {
    EXPECT_THAT(ShardOf(session, "mean", rank), ElementsAre(4 / 2));
    EXPECT_THAT(ShardOf(session, "variance", rank), ElementsAre(8 / 2));
  }
}

}  // namespace
}  // namespace apcc
