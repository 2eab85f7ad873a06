// What a user's annotations fix, and how conflicts between them resolve.
#include <algorithm>
#include <array>
#include <variant>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/layout_text.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

proto::Program Product(int64_t rows, int64_t inner, int64_t columns) {
  ProgramBuilder b;
  b.Output(b.NamedOp("y", "MatMul",
                     {b.Input("x", proto::F32, {rows, inner}),
                      b.Parameter("w", {inner, columns}, NormalSource(1))}));
  return b.program();
}

// The kinds of a step's instructions, without its waits.
std::vector<std::string> Outline(const plan::Plan& plan) {
  std::vector<std::string> kinds;
  for (const plan::Instruction& instruction : StepOf(MustSpecialize(plan, 1))) {
    const plan::Operation& operation = instruction.operation;
    std::string kind = "other";
    if (std::holds_alternative<plan::Wait>(operation)) continue;
    if (std::holds_alternative<plan::MatMul>(operation)) kind = "matmul";
    if (const auto* collective = std::get_if<plan::Collective>(&operation)) {
      kind = proto::CollectiveKind_Name(collective->kind);
    }
    if (const auto* reblock = std::get_if<plan::Reblock>(&operation)) {
      kind = std::array{"slice", "split", "concat"}[static_cast<int>(reblock->kind)];
    }
    kinds.push_back(kind + " " + TypeName(proto::F32, instruction.outputs[0].shape));
  }
  return kinds;
}

std::string LayoutOf(const plan::Plan& plan, std::string_view name) {
  const auto& tensors = plan.message().tensors();
  return FormatSharding(
      plan.shardings()[std::ranges::find(tensors, name, &proto::Tensor::name)->sharding()]);
}

constexpr std::string_view kWholeOperands = R"(ops { pattern: "y" operands: ["_,_", "_,_"] })";

plan::Plan CompileAndCheck(const proto::Program& program, const proto::Job& job) {
  ExpectMatchesOracle(program, job);
  plan::Plan plan = MustCompile(program, job);
  EXPECT_GT(MustEstimate(plan).step_seconds, 0);
  EXPECT_GT(MustEstimate(plan).peak_memory_bytes, 0);
  return plan;
}

TEST(OpAnnotationTest, RowsAreGathered) {
  EXPECT_THAT(Outline(CompileAndCheck(Product(4, 4, 4), MakeJob("a=2", {"x=a,_"}, kWholeOperands))),
              ElementsAre("ALL_GATHER f32[4,4]", "matmul f32[4,4]"));
}

TEST(OpAnnotationTest, ColumnsAreGatheredAndConcatenated) {
  EXPECT_THAT(Outline(CompileAndCheck(Product(4, 4, 4), MakeJob("a=2", {"x=_,a"}, kWholeOperands))),
              ElementsAre("ALL_GATHER f32[4,4]", "concat f32[4,4]", "matmul f32[4,4]"));
}

TEST(OpAnnotationTest, HoldsAgainstASplitResult) {
  const proto::Job job = MakeJob("a=2", {"x=a,_", "y=a,_"}, kWholeOperands);
  EXPECT_THAT(Outline(CompileAndCheck(Product(4, 4, 4), job)),
              ElementsAre("ALL_GATHER f32[4,4]", "matmul f32[4,4]", "slice f32[2,4]"));
}

TEST(CompletionTest, AnOutputsLayoutReachesTheInputs) {
  const plan::Plan plan = CompileAndCheck(Product(4, 6, 8), MakeJob("a=2,b=2", {"y=a,b"}));
  EXPECT_EQ(LayoutOf(plan, "x"), "[4{a}, 6]");
  EXPECT_EQ(LayoutOf(plan, "w"), "[6, 8{b}]");
  EXPECT_THAT(Outline(plan), ElementsAre("matmul f32[2,4]"));
}

TEST(CompletionTest, OnlyOpenDimensionsAreFilledIn) {
  const plan::Plan plan =
      CompileAndCheck(Product(4, 6, 8), MakeJob("a=2,b=2", {"x=_,?", "w=b,_", "y=a,_"}));
  EXPECT_EQ(LayoutOf(plan, "x"), "[4, 6{b}]");
  EXPECT_EQ(LayoutOf(plan, "y"), "[4{a}, 8]");
}

TEST(CompletionTest, InAConflictTheSmallerOperandMoves) {
  const proto::Job job = MakeJob("a=2", {"x=a,_", "w=_,a"});
  EXPECT_EQ(LayoutOf(MustCompile(Product(4096, 512, 8), job), "y"), "[4096{a}, 8]");
  EXPECT_EQ(LayoutOf(MustCompile(Product(8, 512, 4096), job), "y"), "[8, 4096{a}]");
}

TEST(CompletionTest, TheLastMatchWins) {
  EXPECT_EQ(LayoutOf(MustCompile(Product(4, 4, 4), MakeJob("a=2", {"x=a,_", "*=_,a"})), "x"),
            "[4, 4{a}]");
}

TEST(AnnotationErrorsTest, NameTheCause) {
  auto error = [](const std::vector<std::string>& shards, std::string_view rest) {
    return CompileError(Product(4, 4, 4), MakeJob("a=2", shards, rest));
  };
  EXPECT_THAT(error({"xx=a,_"}, ""), HasSubstr("did you mean 'x'"));
  EXPECT_THAT(error({"w=a"}, ""), HasSubstr("cannot shard 'w'"));
  EXPECT_THAT(error({}, R"(shard { pattern: "x" spec: "a,_" mesh: "B" })"), HasSubstr("mesh 'B'"));
  EXPECT_THAT(error({}, R"(ops { pattern: "y" results: ["_,_", "_,_"] })"), HasSubstr("1 results"));
  EXPECT_THAT(error({}, "optimizer { kind: SGD }"), HasSubstr("needs a scalar float output"));
}

TEST(SplitImageTest, AnExplicitPadStillExchangesOnlyHalos) {
  ProgramBuilder b;
  const std::string padded =
      b.Op("Pad", {b.Input("x", proto::F32, {2, 3, 12, 5}), b.Ints({0, 0, 0, 1, 0, 0, 1, 1})});
  b.Output(b.Op("Conv", {padded, b.Parameter("w", {4, 3, 3, 3}, NormalSource(1))}));
  const proto::Job job = MakeJob("rows=3", {"x=_,_,rows,_"});
  ExpectMatchesOracle(b.program(), job);
  const Estimate estimate = MustEstimate(MustCompile(b.program(), job));
  ASSERT_EQ(estimate.collectives.size(), 1);
  EXPECT_EQ(estimate.collectives[0].kind, proto::PERMUTE);
}

TEST(SplitImageTest, AnEnlargingLookupMovesItsInput) {
  ProgramBuilder b;
  b.Output(b.Op("Resize", {b.Input("x", proto::F32, {2, 3, 12, 5}), "", "", b.Ints({2, 3, 31, 5})},
                {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}));
  const proto::Job job = MakeJob("rows=3", {"x=_,_,rows,_"});
  ExpectMatchesOracle(b.program(), job);
  const Estimate estimate = MustEstimate(MustCompile(b.program(), job));
  ASSERT_EQ(estimate.collectives.size(), 1);
  EXPECT_EQ(estimate.collectives[0].kind, proto::ALL_GATHER);
}

TEST(RecognitionTest, AnnotatedWeightsAreNotTakenForKeys) {
  ProgramBuilder b;
  const std::string first = b.Parameter("first", {16, 16}, NormalSource(0.3));
  const std::string scores = b.Op("MatMul", {b.Input("x", proto::F32, {8, 16}), first});
  b.Output(b.Op("MatMul",
                {b.Op("Softmax", {scores}), b.Parameter("second", {16, 16}, NormalSource(0.3))}));
  const plan::Plan plan = MustCompile(b.program(), MakeJob("tp=2", {"first=_,tp"}));
  for (const plan::Instruction& each : StepOf(MustSpecialize(plan, 0))) {
    EXPECT_FALSE(std::holds_alternative<plan::Attention>(each.operation));
  }
  EXPECT_TRUE(plan.message().notes().empty());
}

TEST(TrainingTest, AParameterWithAZeroGradientStillDecays) {
  ProgramBuilder b;
  const std::string never = b.Constant(IntLiteral({}, {0}, proto::BOOL));
  const std::string unseen = b.Parameter("unseen", {2}, FillSource(8));
  const std::string floored = b.Op("Floor", {b.Parameter("floored", {2}, FillSource(8))});
  const std::string frozen = b.Parameter("frozen", {2}, FillSource(8));
  b.Output(MeanSquare(b, b.Op("Add", {b.Op("Where", {never, unseen, floored}), frozen})));
  const plan::Plan plan = MustCompile(
      b.program(),
      MakeJob("", {}, "optimizer { kind: SGD lr: 0.5 weight_decay: 0.5 } stop_gradient: 'frozen'"));
  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan);
  ASSERT_TRUE(session.ok() && session->Step({}).ok());
  for (const auto& [name, value] : {std::pair("unseen", 6), {"floored", 6}, {"frozen", 8}}) {
    EXPECT_EQ(FloatsRead(session->ReadTensor(name))[0], value) << name;
  }
}

}  // namespace
}  // namespace apcc
