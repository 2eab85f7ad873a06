// Clipping, the gradients' norm and loss scaling, on losses whose gradients are given as inputs.
#include <algorithm>
#include <cmath>
#include <limits>
#include <variant>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/check/plan_run.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/step_statistics.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

auto Near(double value) { return DoubleNear(value, 1e-5 * std::abs(value)); }

// The loss is the sum of all wI * gI, so that the input gI is the gradient of wI, which starts at
// 0.
proto::Program Products(const std::vector<int64_t>& sizes) {
  ProgramBuilder b;
  std::string loss;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const std::string product =
        b.Op("Mul", {b.Parameter(absl::StrCat("w", i), {sizes[i]}, FillSource(0)),
                     b.Input(absl::StrCat("g", i), proto::F32, {sizes[i]})});
    const std::string term = SumOfAll(b, product);
    loss = i == 0 ? term : b.Op("Add", {term, loss});
  }
  b.Output(loss, "loss");
  return b.program();
}

NamedTensors Gradients(const std::vector<std::vector<double>>& values) {
  NamedTensors inputs;
  for (size_t i = 0; i < values.size(); ++i) {
    inputs[absl::StrCat("g", i)] = Floats({std::ssize(values[i])}, values[i]);
  }
  return inputs;
}

// Mesh I has two ranks, which split wI and gI.
proto::Job Stages(int count, std::string_view rest) {
  std::string text(rest);
  for (int i = 0; i < count; ++i) {
    absl::StrAppendFormat(&text,
                          "meshes { name: 'm%d' axes { name: 'x' size: 2 } ranks: [%d, %d] }", i,
                          2 * i, 2 * i + 1);
    for (const char* name : {"w", "g"}) {
      absl::StrAppendFormat(&text, "shard { pattern: '%s%d' spec: 'x' mesh: 'm%d' }", name, i, i);
    }
  }
  return MakeJob("", {}, text);
}

class Training {
 public:
  Training(const proto::Program& program, const proto::Job& job)
      : plan_(MustCompile(program, job)),
        run_(PlanRun::Create(plan_, TestCheckOptions().session).value()) {}

  runtime::StepStatistics Step(const NamedTensors& inputs) {
    CHECK_OK(run_.StepOnce(inputs));
    CHECK_OK(run_.session().CheckReplicas());
    return runtime::ReadStatistics(plan_, run_.session()).value();
  }
  std::vector<double> operator[](std::string_view name) const {
    return FloatsRead(run_.session().ReadTensor(name));
  }

 private:
  plan::Plan plan_;
  PlanRun run_;
};

std::vector<plan::Instruction> UpdateOf(const plan::Plan& plan, int64_t rank) {
  return MustSpecialize(plan, rank).sections.back().instructions;
}

template <typename Operation>
int64_t Count(const std::vector<plan::Instruction>& instructions) {
  return std::ranges::count_if(instructions, [](const plan::Instruction& instruction) {
    return std::holds_alternative<Operation>(instruction.operation);
  });
}

constexpr std::string_view kClipped = "optimizer { kind: SGD lr: 1 clip_norm: 1 }";

TEST(ClippingTest, StagesWithNormsThreeAndFourBothScaleByAFifth) {
  Training training(Products({2, 2}), Stages(2, kClipped));
  EXPECT_THAT(*training.Step(Gradients({{3, 0}, {0, 4}})).grad_norm, Near(5));
  EXPECT_THAT(training["w0"], ElementsAre(Near(-0.6), 0));
  EXPECT_THAT(training["w1"], ElementsAre(0, Near(-0.8)));
}

TEST(ClippingTest, AReplicatedGradientCountsOnce) {
  for (const auto& [settings, factor] :
       {std::pair("clip_norm: 1", 1.0 / 13), {"clip_norm: 14", 1.0}, {"", 1.0}}) {
    // The third rank's shard is empty.
    for (const char* mesh : {"tp=2", "dp=2,tp=3"}) {
      Training training(Products({2, 1}),
                        MakeJob(mesh, {"w0=tp", "w1=_"},
                                absl::StrCat("optimizer { kind: SGD lr: 1 ", settings, "}")));
      EXPECT_THAT(*training.Step(Gradients({{3, 4}, {12}})).grad_norm, Near(13));
      EXPECT_THAT(training["w0"], ElementsAre(Near(-3 * factor), Near(-4 * factor)));
      EXPECT_THAT(training["w1"], ElementsAre(Near(-12 * factor)));
    }
  }
}

TEST(ClippingTest, AnyNumberOfMeshesMatchesTheOracle) {
  for (int count : {3, 4, 5}) {
    ExpectMatchesOracle(Products(std::vector<int64_t>(count, 3)),
                        Stages(count, "optimizer { kind: MOMENTUM lr: 0.5 clip_norm: 0.1 }"));
  }
}

TEST(ClippingTest, SixtyFourMeshesExchangeAlongATree) {
  const plan::Plan plan = MustCompile(Products(std::vector<int64_t>(64, 4)), Stages(64, kClipped));
  for (int64_t rank = 0; rank < plan.world_size(); rank += 2) {
    EXPECT_THAT(Collectives(UpdateOf(plan, rank), proto::ALL_REDUCE), SizeIs(1));
    EXPECT_LE(Collectives(UpdateOf(plan, rank), proto::SEND_RECV).size(), 2 * 6);
  }
}

TEST(ClippingTest, EachSetOfAxesTakesOneAllReduce) {
  const proto::Job job =
      MakeJob("a=2,b=2", {"w0=a", "w1=b", "w2=a+b", "w3=_", "w4=b+a", "w5=a", "w6=b"}, kClipped);
  const proto::Program program = Products(std::vector<int64_t>(7, 8));
  EXPECT_THAT(Collectives(UpdateOf(MustCompile(program, job), 0), proto::ALL_REDUCE), SizeIs(3));
  ExpectMatchesOracle(program, job);
}

TEST(GradientNormTest, CostsNoCollectiveAndNoKernelPerParameter) {
  for (const char* kind : {"SGD", "MOMENTUM", "ADAM", "ADAMW"}) {
    const proto::Job job =
        MakeJob("tp=2", {"w*=tp", "w1=_"},
                absl::StrCat("optimizer { lr_schedule { warmup_steps: 2 } kind: ", kind, "}"));
    const auto update = [&](int parameters) {
      return UpdateOf(MustCompile(Products(std::vector<int64_t>(parameters, 8)), job), 0);
    };
    EXPECT_EQ(Count<plan::Collective>(update(4)), 0) << kind;
    EXPECT_EQ(Count<plan::Fused>(update(14)) - Count<plan::Fused>(update(4)), 10) << kind;
  }
}

TEST(GradientNormTest, AGradientThatTwoParametersShareCountsTwice) {
  ProgramBuilder b;
  const std::string sum =
      b.Op("Add", {b.Parameter("w0", {2}, FillSource(0)), b.Parameter("w1", {2}, FillSource(0))});
  b.Output(b.Op("ReduceSum", {b.Op("Mul", {sum, b.Input("g0", proto::F32, {2})})}), "loss");
  const proto::Job job = MakeJob("tp=2", {"w*=tp"}, "optimizer { kind: SGD }");
  EXPECT_EQ(Count<plan::Collective>(UpdateOf(MustCompile(b.program(), job), 0)), 0);
  EXPECT_THAT(*Training(b.program(), job).Step(Gradients({{3, 4}})).grad_norm, Near(std::sqrt(50)));
}

TEST(UpdateTest, AGradientThatIsAnotherParameterIsReadBeforeThatChanges) {
  ProgramBuilder b;
  const std::string product =
      b.Op("Mul", {b.Parameter("v", {2}, FillSource(2)), b.Parameter("w", {2}, FillSource(3))});
  b.Output(b.Op("ReduceSum", {product}), "loss");
  Training training(b.program(), MakeJob("", {}, "optimizer { kind: SGD lr: 0.5 }"));
  training.Step({});
  EXPECT_THAT(training["v"], Each(0.5));
  EXPECT_THAT(training["w"], Each(2));
}

TEST(GroupsTest, MatchAnyNameAndKeepTheirRateWhereTheJobsIsZero) {
  proto::Program program = Products({1, 1, 1});
  program.mutable_parameters(1)->add_aliases("tied");
  Training training(program, MakeJob("", {}, R"pb(
                      optimizer {
                        kind: SGD
                        lr: 0
                        groups { pattern: "w1" lr: 8 }
                        groups { pattern: "tied" lr: 2 }
                        groups { pattern: "w2" lr: 4 }
                        groups { pattern: "w*" weight_decay: 0 }
                      })pb"));
  training.Step(Gradients({{1}, {1}, {1}}));
  EXPECT_THAT((std::vector{training["w0"][0], training["w1"][0], training["w2"][0]}),
              ElementsAre(0, -2, -4));
  const proto::Job misspelled =
      MakeJob("", {}, "optimizer { kind: SGD groups { pattern: 'tyed' lr: 1 } }");
  EXPECT_THAT(CompileError(program, misspelled), HasSubstr("did you mean 'tied'"));
}

TEST(LossScalingTest, AnOverflowOnOneRankSkipsTheStepOnAll) {
  Training training(Products({2, 2, 2}), Stages(3, R"pb(
                      output_gradients: true
                      optimizer {
                        kind: ADAM
                        lr: 0.5
                        loss_scaling { initial: 8 growth_interval: 2 }
                      })pb"));
  const NamedTensors good = Gradients({{1, 2}, {2, 4}, {12, 0}});
  std::vector<double> scales;
  int taken = 0;
  // Which mesh overflows in each step, if any.
  for (int faulty : {-1, 2, -1, 0, 1, -1, -1, -1, -1, -1}) {
    NamedTensors inputs = good;
    if (faulty >= 0) {
      inputs[absl::StrCat("g", faulty)].floats[1] = std::numeric_limits<float>::max();
    }
    const runtime::StepStatistics statistics = training.Step(inputs);
    scales.push_back(*statistics.loss_scale);
    EXPECT_EQ(*statistics.skipped, faulty >= 0);
    if (faulty < 0) {
      ++taken;
      EXPECT_THAT(*statistics.grad_norm, Near(13));
      EXPECT_THAT(training["w1:gradient"], ElementsAre(2, 4));
    }
    // Under a constant gradient, Adam moves by its learning rate.
    for (int i = 0; i < 3; ++i) {
      EXPECT_THAT(training[absl::StrCat("w", i)][0], Near(-0.5 * taken));
      EXPECT_THAT(training[absl::StrCat("m", i, ":step")], ElementsAre(taken));
    }
    EXPECT_THAT(training["w0:exp_avg"][0], Near(1 - std::pow(0.9, taken)));
  }
  EXPECT_THAT(scales, ElementsAre(8, 8, 4, 4, 2, 1, 1, 2, 2, 4));
}

TEST(LossScalingTest, TheLossMayBeOnAMeshThatTrainsNothing) {
  Training training(Products({2, 2}), Stages(2, R"pb(
                      freeze: "w1"
                      shard { pattern: "loss" spec: "" mesh: "m1" }
                      optimizer {
                        kind: SGD
                        lr: 1
                        clip_norm: 1
                        loss_scaling {}
                      })pb"));
  EXPECT_EQ(*training.Step(Gradients({{3, 4}, {1, 1}})).loss_scale, 65536);
  EXPECT_THAT(training["w0"], ElementsAre(Near(-0.6), Near(-0.8)));
}

}  // namespace
}  // namespace apcc
