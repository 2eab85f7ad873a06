#include "compiler/check/referee.h"

#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

HostTensor Floats(std::vector<double> values) {
  return {.shape = {std::ssize(values)}, .floats = std::move(values)};
}

std::string Verdict(const std::optional<Difference>& difference) {
  return difference ? difference->message : "passes";
}

std::string JudgeOutput(const HostTensor& plan, const HostTensor& oracle) {
  return Verdict(Referee({}, {}).JudgeOutputs(0, {{"y", plan}}, {{"y", oracle}}));
}

TEST(RefereeTest, NamesStepIndexAndBothValues) {
  const HostTensor oracle{.shape = {2, 3}, .floats = {1, 2, 3, 4, 5, 6}};
  const HostTensor plan{.shape = {2, 3}, .floats = {1, 2.25, 3, 4, 5, 3}};
  EXPECT_THAT(Verdict(Referee({}, {}).JudgeOutputs(2, {{"y", plan}}, {{"y", oracle}})),
              HasSubstr("step 2: output 'y' differs at [1,2]: the plan has 3, the oracle 6"));
}

TEST(RefereeTest, OutputsPassRoundingAndNoMore) {
  EXPECT_EQ(JudgeOutput(Floats({100.001, 1e-5}), Floats({100, 0})), "passes");
  EXPECT_EQ(JudgeOutput(Floats({3e-8}), Floats({1e-17})), "passes");
  EXPECT_NE(JudgeOutput(Floats({4.001}), Floats({4})), "passes");
}

TEST(RefereeTest, NanEqualsOnlyNan) {
  EXPECT_EQ(JudgeOutput(Floats({1, kNan}), Floats({1, kNan})), "passes");
  EXPECT_THAT(JudgeOutput(Floats({1, kNan}), Floats({1, 2})), HasSubstr("at [1]"));
  EXPECT_THAT(JudgeOutput(Floats({1, 2}), Floats({1, kNan})), HasSubstr("at [1]"));
  EXPECT_THAT(JudgeOutput(Floats({2, kNan}), Floats({1, kNan})), HasSubstr("at [0]"));
}

TEST(RefereeTest, IntegersAndShapesMustBeEqual) {
  const HostTensor oracle{.type = proto::I64, .ints = {int64_t{1} << 60}};
  const HostTensor plan{.type = proto::I64, .ints = {(int64_t{1} << 60) + 1}};
  EXPECT_THAT(JudgeOutput(plan, oracle), HasSubstr("1152921504606846977"));
  EXPECT_THAT(JudgeOutput(Floats({1, 1}), Floats({1})), HasSubstr("f32[2] in the plan"));
  EXPECT_THAT(Verdict(Referee({}, {}).JudgeOutputs(0, {}, {{"y", oracle}})),
              HasSubstr("no output 'y'"));
}

TEST(RefereeTest, JudgesAWeightByHowFarItMoved) {
  auto judge = [](double moved) {
    return Verdict(
        Referee({{"w", Floats({1, 1})}}, {})
            .JudgeState(0, {{"w", Floats({1 - moved, 1})}}, {{"w", Floats({1 - 1e-5, 1})}}));
  };
  EXPECT_EQ(judge(1e-5 + 6e-8), "passes");
  EXPECT_THAT(judge(0.5e-5), HasSubstr("weight 'w'"));
  EXPECT_THAT(judge(0), HasSubstr("weight 'w'"));
}

TEST(RefereeTest, KnowsWhenUpdatesAreTooSmallToJudge) {
  const NamedTensors start = {{"frozen", Floats({1})}, {"w", Floats({1})}};
  Referee referee(start, {});
  EXPECT_EQ(
      Verdict(referee.JudgeState(0, start, {{"frozen", Floats({1})}, {"w", Floats({1 - 1e-8})}})),
      "passes");
  EXPECT_THAT(referee.BarelyMoved(), ElementsAre("w"));
}

// The state after a first step of Adam from 0, with a learning rate of 0.1.
NamedTensors AdamState(double gradient, double key_bias_gradient) {
  NamedTensors state;
  for (const auto& [name, g] :
       {std::pair<std::string, double>{"w", gradient}, {"key_bias", key_bias_gradient}}) {
    state[name] = Floats({-0.1 * g / (std::abs(g) + 1e-8)});
    state[name + ":exp_avg"] = Floats({0.1 * g});
    state[name + ":exp_avg_sq"] = Floats({0.001 * g * g});
  }
  return state;
}

std::string JudgeAdam(const NamedTensors& plan) {
  Referee referee({{"w", Floats({0})}, {"key_bias", Floats({0})}}, {});
  const std::optional<Difference> difference = referee.JudgeState(0, plan, AdamState(1, 1e-17));
  EXPECT_THAT(referee.BarelyMoved(), IsEmpty());
  return Verdict(difference);
}

TEST(RefereeTest, AdamMayMagnifyTheRoundingOfAZeroGradient) {
  EXPECT_EQ(JudgeAdam(AdamState(1, -1e-7)), "passes");
  EXPECT_THAT(JudgeAdam(AdamState(1, 1e-3)), HasSubstr("'key_bias:exp_avg'"));
}

TEST(RefereeTest, AdamDoesNotHideAHalvedGradient) {
  EXPECT_THAT(JudgeAdam(AdamState(0.5, 0)), HasSubstr("'w:exp_avg'"));
}

TEST(RefereeTest, AdamsUpdateIsJudgedToo) {
  NamedTensors plan = AdamState(1, 0);
  plan["w"] = Floats({-0.09});
  EXPECT_THAT(JudgeAdam(plan), HasSubstr("weight 'w'"));
  plan = AdamState(1, 1e-7);
  plan["key_bias"] = Floats({kNan});
  EXPECT_THAT(JudgeAdam(plan), HasSubstr("weight 'key_bias'"));
}

}  // namespace
}  // namespace apcc
