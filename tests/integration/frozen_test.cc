// Parameters that a job freezes get no gradient, no state and no update.
#include <string>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

proto::Program ThreeLayers() {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {6, 4});
  for (const char* name : {"first", "second", "third"})
    x = b.Op("Tanh", {Linear(b, name, x, 4, 4)});
  b.Tie("third.weight", "head.weight");
  b.Parameter("unread", {2}, FillSource(1));
  b.Output(MeanSquare(b, x));
  return b.program();
}

proto::Job Training(const std::string& settings) {
  return MakeJob("dp=2", {"x=dp,_"},
                 "optimizer { kind: MOMENTUM lr: 0.1 weight_decay: 0.1 } " + settings);
}

std::vector<std::string> TrainedUnder(const std::string& settings) {
  const plan::Plan plan = MustCompile(ThreeLayers(), Training(settings));
  std::vector<std::string> names;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.trained()) names.emplace_back(tensor.name());
  }
  return names;
}

std::string ErrorUnder(const std::string& settings) {
  return CompileError(ThreeLayers(), Training(settings));
}

int64_t ProductsUnder(const std::string& settings) {
  return absl::c_count_if(StepOf(MustSpecialize(MustCompile(ThreeLayers(), Training(settings)), 0)),
                          [](const plan::Instruction& instruction) {
                            return std::holds_alternative<plan::MatMul>(instruction.operation);
                          });
}

TEST(FrozenTest, PatternsMatchAnyAliasAndFreezingWins) {
  EXPECT_THAT(TrainedUnder("train_only: 'head.*'"), ElementsAre("third.weight"));
  EXPECT_THAT(TrainedUnder("freeze: ['*.bias', 'head.weight']"),
              UnorderedElementsAre("first.weight", "second.weight"));
  EXPECT_THAT(TrainedUnder("train_only: ['first.*', '*.bias'] freeze: 'second.*'"),
              UnorderedElementsAre("first.weight", "first.bias", "third.bias"));
}

TEST(FrozenTest, OnlyWhatLeadsToATrainedParameterIsDifferentiated) {
  // Three forward, and then those for weights and for inputs.
  EXPECT_EQ(ProductsUnder(""), 3 + 3 + 2);
  EXPECT_EQ(ProductsUnder("freeze: '*.weight'"), 3 + 0 + 2);
  EXPECT_EQ(ProductsUnder("freeze: 'first.*'"), 3 + 2 + 1);
  EXPECT_EQ(ProductsUnder("train_only: 'third.bias'"), 3);
}

TEST(FrozenTest, AFrozenParameterHasNoStateAndDoesNotDecay) {
  const plan::Plan plan = MustCompile(ThreeLayers(), Training("freeze: 'second.*'"));
  std::vector<std::string> states;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.role() == proto::Tensor::OPTIMIZER_STATE) states.emplace_back(tensor.name());
    if (tensor.name() == "second.weight") EXPECT_EQ(tensor.role(), proto::Tensor::PARAMETER);
  }
  EXPECT_THAT(states, Contains(StartsWith("first.weight")));
  EXPECT_THAT(states, Not(Contains(StartsWith("second."))));

  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan);
  ASSERT_TRUE(session.ok()) << session.status();
  auto bytes_of = [&](const char* name) { return session->ReadTensor(name).value().bytes; };
  const auto frozen = bytes_of("second.weight");
  const auto trained = bytes_of("first.weight");
  const runtime::Tensor x{proto::F32, {6, 4}, Ramp({6, 4}).ToBytes()};
  ASSERT_TRUE(session->Step({{"x", x.view()}}).ok());
  EXPECT_EQ(bytes_of("second.weight"), frozen);
  EXPECT_NE(bytes_of("first.weight"), trained);
}

TEST(FrozenTest, TheOracleFreezesTheSame) {
  ExpectMatchesOracle(ThreeLayers(), Training("freeze: ['second.*', 'head.weight']"));
  ExpectMatchesOracle(ThreeLayers(), Training("train_only: '*.bias'"));
}

TEST(FrozenTest, APatternThatMatchesNoParameterSuggestsNames) {
  EXPECT_THAT(ErrorUnder("freeze: 'secnd.bias'"),
              HasSubstr("--freeze 'secnd.bias' matches no parameter; did you mean 'second.bias'"));
  EXPECT_THAT(ErrorUnder("train_only: 'x'"), HasSubstr("--train-only 'x' matches no parameter"));
}

TEST(FrozenTest, NothingLeftToTrainIsAnError) {
  EXPECT_THAT(ErrorUnder("freeze: '*.*'"), HasSubstr("nothing to train; narrow --freeze"));
  EXPECT_THAT(ErrorUnder("train_only: 'unread'"), HasSubstr("'unread' trains nothing"));
  EXPECT_THAT(ErrorUnder("train_only: 'first.*' freeze: 'first.*'"), HasSubstr("trains nothing"));
}

TEST(FrozenTest, APatternThatTrainsNothingIsNoted) {
  const plan::Plan plan = MustCompile(ThreeLayers(), Training("train_only: ['first.*', 'unread']"));
  EXPECT_THAT(plan.message().notes(), Contains(HasSubstr("'unread' trains nothing")));
}

}  // namespace
}  // namespace apcc
