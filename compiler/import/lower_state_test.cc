// What changes from step to step: random numbers and buffers.
#include <cmath>

#include "compiler/import/lower_fixture.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

// Runs the whole of `b_`'s program, which has no inputs, step by step.
class StepTest : public LowerTest {
 protected:
  HostTensors Step(const proto::Program& program) {
    const absl::StatusOr<LoweredProgram> lowered = LowerProgram(program, {}, context_);
    ABSL_CHECK_OK(lowered);
    ABSL_CHECK(mlir::succeeded(mlir::verify(*lowered->module)));
    const auto outputs = Interpret(*lowered->module.get().getOps<ProgramOp>().begin(), {}, state_);
    ABSL_CHECK_OK(outputs);
    return *outputs;
  }

  // The program in which each parameter is a buffer, with the next value that it is paired with.
  proto::Program WithUpdates(const std::map<std::string, std::string>& next) {
    proto::Program program = b_.program();
    for (proto::Parameter& parameter : *program.mutable_parameters()) {
      parameter.set_buffer(true);
      if (next.contains(parameter.name())) parameter.set_next(next.at(parameter.name()));
    }
    return program;
  }

  HostTensors state_;
};

double Moment(const HostTensor& values, int power) {
  double sum = 0;
  for (int64_t i = 0; i < values.size(); ++i) sum += std::pow(values.AsDouble(i), power);
  return sum / static_cast<double>(values.size());
}

TEST_F(StepTest, DropoutDropsWhatItsMaskSays) {
  const std::string training = Ints({}, {1}, proto::BOOL);
  const std::string threes = Floats({100, 100}, {3});
  Expect(b_.Op("Dropout", {Counting({2}), b_.Scalar(0), training}), {2}, {0, 1});
  Expect(b_.Op("Dropout", {Counting({2}), b_.Scalar(1), training}), {2}, {0, 0});
  Expect(b_.Op("Dropout", {Counting({2}), b_.Scalar(0.5)}), {2}, {0, 1});
  const auto dropout = b_.MultiOp(2, "Dropout", {threes, b_.Scalar(0.25), training});
  b_.Output(dropout[0], "y");
  b_.Output(dropout[1], "mask");
  // Each query averages 100 values.
  const std::string keys = Floats({1, 1, 100, 1}, {3});
  b_.Output(b_.Op("Attention", {keys, keys, keys}, {{"dropout", 0.5}}), "attention");

  const HostTensors outputs = Step(b_.program());
  Numbers expected;
  for (int64_t is_kept : outputs.at("mask").ints) expected.push_back(is_kept == 0 ? 0 : 4);
  EXPECT_THAT(outputs.at("y").floats, Pointwise(DoubleNear(1e-12), expected));
  // Each bound is about 5 standard errors.
  EXPECT_NEAR(Moment(outputs.at("mask"), 1), 0.75, 0.02);
  const HostTensor& attention = outputs.at("attention");
  EXPECT_NEAR(Moment(attention, 1), 3, 0.15);
  EXPECT_NEAR(Moment(attention, 2) - std::pow(Moment(attention, 1), 2), 0.09, 0.06);
}

TEST_F(StepTest, RandomTensorsHaveTheirDistributions) {
  const std::string like = Floats({100, 100}, {0.25});
  b_.Output(b_.Op("RandomUniformLike", {like}, {{"low", -1.0}, {"high", 3.0}}), "uniform");
  b_.Output(b_.Op("RandomUniformLike", {like}, {{"dtype", 16}}), "bf16");
  b_.Output(b_.Op("RandomNormal", {}, {{"shape", {100, 100}}, {"mean", 1.0}, {"scale", 2.0}}),
            "normal");
  b_.Output(b_.Op("Bernoulli", {like}, {{"dtype", 9}}), "coin");

  const HostTensors outputs = Step(b_.program());
  // Each bound is about 5 standard errors.
  EXPECT_NEAR(Moment(outputs.at("uniform"), 1), 1, 0.06);
  EXPECT_NEAR(Moment(outputs.at("uniform"), 2), 7.0 / 3, 0.13);
  EXPECT_NEAR(Moment(outputs.at("normal"), 1), 1, 0.1);
  EXPECT_NEAR(Moment(outputs.at("normal"), 2), 5, 0.35);
  EXPECT_NEAR(Moment(outputs.at("coin"), 1), 0.25, 0.02);
  EXPECT_EQ(std::ranges::min(outputs.at("bf16").floats), 0);
  EXPECT_EQ(std::ranges::max(outputs.at("bf16").floats), 255.0 / 256);
}

TEST_F(StepTest, RandomNumbersDependOnTheSeedTheStepAndTheNode) {
  b_.Output(b_.Op("RandomUniform", {}, {{"shape", {4}}}), "a");
  b_.Output(b_.Op("RandomUniform", {}, {{"shape", {4}}}), "b");
  const HostTensors first = Step(b_.program());
  EXPECT_NE(first.at("a").floats, first.at("b").floats);
  EXPECT_NE(Step(b_.program()).at("a").floats, first.at("a").floats);
  state_.clear();
  EXPECT_EQ(Step(b_.program()).at("a").floats, first.at("a").floats);
  state_ = {{kSeedState.str(), {.type = proto::I64, .ints = {1}}}};
  EXPECT_NE(Step(b_.program()).at("a").floats, first.at("a").floats);
}

TEST_F(StepTest, BuffersTakeTheirNextValues) {
  for (const char* name : {"mean", "variance", "earlier"}) {
    b_.Parameter(name, {1}, FillSource(1));
    state_[name] = {proto::F32, {1}, {1}};
  }
  // Mean 4, variance 8, and 10 unbiased. Five outputs meant training before there was an attribute.
  const auto norm = b_.MultiOp(
      5, "BatchNormalization",
      {Floats({5, 1}, {0, 2, 4, 6, 8}), Floats({1}, {1}), Floats({1}, {0}), "mean", "variance"},
      {{"momentum", 0.75}, {"unbiased", 1}});
  b_.Output(norm[4], "batch_variance");
  const HostTensors outputs =
      Step(WithUpdates({{"mean", norm[1]}, {"variance", norm[2]}, {"earlier", "mean"}}));
  EXPECT_THAT(outputs.at("batch_variance").floats, ElementsAre(8));
  EXPECT_THAT(state_["mean"].floats, ElementsAre(1.75));
  EXPECT_THAT(state_["variance"].floats, ElementsAre(3.25));
  EXPECT_THAT(state_["earlier"].floats, ElementsAre(1));
}

TEST_F(StepTest, RefusesABadNextValue) {
  b_.Parameter("left", {2}, FillSource(0));
  b_.Parameter("right", {2}, FillSource(0));
  b_.Output(b_.NamedOp("whole", "Cast", {"left"}, {{"to", 7}}));
  b_.NamedOp("sum", "ReduceSum", {"left"});
  auto error = [&](const proto::Program& program) {
    return std::string(LowerProgram(program, {}, context_).status().message());
  };
  EXPECT_THAT(error(WithUpdates({{"left", "whole"}})),
              HasSubstr("parameter 'left': its next value 'whole' must be f32[2], not i64[2]"));
  EXPECT_THAT(error(WithUpdates({{"left", "sum"}})), HasSubstr("not f32[1]"));
  EXPECT_THAT(error(WithUpdates({{"left", "rihgt"}})), HasSubstr("defines 'rihgt'"));
  EXPECT_THAT(error(WithUpdates({{"left", "right"}, {"right", "left"}})), HasSubstr("swap"));
  proto::Program trained = WithUpdates({{"left", "right"}});
  trained.mutable_parameters(0)->set_buffer(false);
  EXPECT_THAT(error(trained), HasSubstr("only a buffer"));
}

}  // namespace
}  // namespace apcc
