// Faults that other systems have had, each a local quantity standing in for a global one.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

std::string Total(ProgramBuilder& b, const std::string& x) {
  return b.Op("ReduceSum", {x}, {{"keepdims", 0}});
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
  b.Output(b.Op("Add", {Total(b, b.Input("x", proto::F32, {10})), b.Scalar(10)}), "y");
  auto outputs = ExpectMatchesOracle(b.program(), MakeJob("a=2", {"x=a"}), {{"x", Ramp({10})}});
  EXPECT_THAT(outputs["y"].floats, ElementsAre(55));
}

TEST(LayoutFaultsTest, ReluSeesTheWholeSum) {
  ProgramBuilder b;
  b.Output(b.Op("Relu", {Total(b, b.Input("x", proto::F32, {2}))}), "y");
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
  b.Output(Total(b, y), "loss");
  const plan::Plan plan = MustCompile(
      b.program(), MakeJob("tp=2", {"x=_,tp", "w=tp,_"}, "optimizer { kind: SGD lr: 1 }"));
  EXPECT_EQ(Collectives(StepOf(MustSpecialize(plan, 0)), proto::ALL_REDUCE).size(), 1);

  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan);
  ASSERT_TRUE(session.ok()) << session.status();
  const std::string ones = Floats({2, 4}, std::vector<double>(8, 1)).ToBytes();
  ASSERT_TRUE(session->Step({{"x", {proto::F32, {2, 4}, ones}}}).ok());
  for (int64_t rank : {0, 1}) {
    auto read = [&](std::string_view name) {
      const runtime::Tensor shard = session->ReadShard(name, rank).value();
      return HostTensor::FromBytes(shard.type, shard.shape, shard.bytes).floats;
    };
    EXPECT_THAT(read("y"), ElementsAre(5, 6, 7, 5, 6, 7));
    // [1, 2, 3] less a gradient of [2, 2, 2].
    EXPECT_THAT(read("b"), ElementsAre(-1, 0, 1));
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

}  // namespace
}  // namespace apcc
