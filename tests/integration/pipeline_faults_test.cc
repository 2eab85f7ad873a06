// Faults that pipelines are known for: a stage's own quantity in place of the model's, and ranks
// that communicate in different orders. The transport here buffers no send.
#include <algorithm>
#include <limits>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/check/plan_run.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/verifier.h"
#include "runtime/step_statistics.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto Near(double value) { return DoubleNear(value, 1e-5); }

// Module `partI` is in stage I.
proto::Job Placed(std::string_view mesh, const std::vector<std::string>& shards, int parts,
                  int microbatches, std::string_view rest) {
  proto::Job job = MakeJob(mesh, shards, rest);
  job.mutable_pipeline()->set_axis("pp");
  job.mutable_microbatches()->set_count(microbatches);
  for (int part = 0; part < parts; ++part) {
    proto::ModuleSettings& module = *job.add_modules();
    module.set_pattern(absl::StrCat("part", part));
    module.set_stage(part);
  }
  return job;
}

class EachScheduleTest : public ::testing::TestWithParam<proto::Pipeline::Schedule> {
 protected:
  static proto::Job Scheduled(proto::Job job, int virtual_stages = 1) {
    job.mutable_pipeline()->set_schedule(GetParam());
    job.mutable_pipeline()->set_virtual_stages(virtual_stages);
    return job;
  }
};

INSTANTIATE_TEST_SUITE_P(Pipeline, EachScheduleTest,
                         ::testing::Values(proto::Pipeline::GPIPE, proto::Pipeline::ONE_F_ONE_B,
                                           proto::Pipeline::INTERLEAVED,
                                           proto::Pipeline::ZERO_BUBBLE),
                         [](const auto& info) {
                           return std::string(proto::Pipeline::Schedule_Name(info.param));
                         });

// Two stages whose weights start at 0. The gradient of `partI.w` is the sum of the rows of `gI`.
class GivenGradients {
 public:
  explicit GivenGradients(const proto::Job& job)
      : plan_(MustCompile(Model(), job)),
        run_(PlanRun::Create(plan_, TestCheckOptions().session).value()) {}

  runtime::StepStatistics Step(std::vector<double> g0, std::vector<double> g1) {
    CHECK_OK(run_.StepOnce(
        {{"g0", Floats({2, 2}, std::move(g0))}, {"g1", Floats({2, 2}, std::move(g1))}}));
    return runtime::ReadStatistics(plan_, run_.session()).value();
  }
  std::vector<double> Weight(int part) const {
    return FloatsRead(run_.session().ReadTensor(absl::StrCat("part", part, ".w")));
  }

 private:
  static proto::Program Model() {
    ProgramBuilder b;
    std::string x;
    for (int part = 0; part < 2; ++part) {
      const std::string g = b.Input(absl::StrCat("g", part), proto::F32, {2, 2});
      const auto scope = b.Module(absl::StrCat("part", part));
      const std::string product = b.Op("Mul", {g, b.Parameter("w", {2}, FillSource(0))});
      x = part == 0 ? product : b.Op("Add", {x, product});
    }
    b.Output(SumOfAll(b, x), "loss");
    return b.program();
  }

  plan::Plan plan_;
  PlanRun run_;
};

TEST_P(EachScheduleTest, StagesWithNormsThreeAndFourBothScaleByAFifth) {
  GivenGradients training(
      Scheduled(Placed("pp=2", {}, 2, 2, "optimizer { kind: SGD lr: 1 clip_norm: 1 }")));
  // A micro-batch's own gradient has another norm.
  EXPECT_THAT(*training.Step({1, 5, 2, -5}, {0, 7, 0, -3}).grad_norm, Near(5));
  EXPECT_THAT(training.Weight(0), ElementsAre(Near(-0.6), 0));
  EXPECT_THAT(training.Weight(1), ElementsAre(0, Near(-0.8)));
}

TEST_P(EachScheduleTest, AShardedGradientAndAReplicatedOneHaveNormThirteen) {
  GivenGradients training(Scheduled(Placed("pp=2,tp=2", {"part0.w=tp", "part1.w=_"}, 2, 2,
                                           "optimizer { kind: SGD lr: 1 clip_norm: 1 }")));
  EXPECT_THAT(*training.Step({3, 0, 0, 4}, {5, 0, 7, 0}).grad_norm, Near(13));
  EXPECT_THAT(training.Weight(0), ElementsAre(Near(-3.0 / 13), Near(-4.0 / 13)));
  EXPECT_THAT(training.Weight(1), ElementsAre(Near(-12.0 / 13), 0));
}

TEST_P(EachScheduleTest, AnOverflowInOneMicrobatchOfOneStageSkipsTheStepInAll) {
  GivenGradients training(Scheduled(
      Placed("pp=2", {}, 2, 2, "optimizer { kind: SGD lr: 1 loss_scaling { initial: 8 } }")));
  const double huge = std::numeric_limits<float>::max();
  EXPECT_TRUE(*training.Step({huge, 0, 1, 1}, {1, 1, 1, 1}).skipped);
  EXPECT_TRUE(*training.Step({1, 1, 1, 1}, {1, 1, 0, huge}).skipped);
  const runtime::StepStatistics good = training.Step({1, 2, 3, 4}, {5, 6, 7, 8});
  EXPECT_FALSE(*good.skipped);
  EXPECT_EQ(*good.loss_scale, 2);
  EXPECT_THAT(training.Weight(0), ElementsAre(-4, -6));
  EXPECT_THAT(training.Weight(1), ElementsAre(-12, -14));
}

TEST_P(EachScheduleTest, ATableIsTheFirstStagesEmbeddingAndTheSecondsHead) {
  ProgramBuilder b;
  std::string x = b.Input("ids", proto::I64, {6});
  const std::string labels = b.Input("labels", proto::I64, {6});
  std::string table;
  {
    const auto scope = b.Module("part0");
    table = b.Parameter("table", {11, 8}, NormalSource(0.5));
    x = b.Op("Tanh", {Linear(b, "fc", b.Op("Gather", {table, x}), 8, 8)});
  }
  {
    const auto scope = b.Module("part1");
    b.Tie(table, "part1.head");
    x = b.Op("MatMul", {Linear(b, "fc", x, 8, 8), b.Op("Transpose", {table})});
  }
  b.Output(b.Op("SoftmaxCrossEntropyLoss", {x, labels}), "loss");
  // The check takes three steps.
  ExpectMatchesOracle(b.program(),
                      Scheduled(Placed("pp=2,dp=2", {"ids=dp", "labels=dp"}, 2, 3,
                                       "optimizer { kind: ADAM lr: 0.05 } zero { stage: 3 }")));
}

proto::Program OddParameters() {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {8, 1});
  const auto layer = [&](std::string_view name, int64_t size) {
    const std::string wide = b.Op("Mul", {x, b.Parameter(name, {size}, NormalSource(1))});
    x = b.Op("ReduceMean", {b.Op("Sin", {wide}), b.Ints({1})});
  };
  {
    const auto scope = b.Module("part0");
    layer("three", 3);
    b.Parameter("unused", {4}, NormalSource(1));
  }
  {
    const auto scope = b.Module("part1");
    layer("five", 5);
    layer("seven", 7);
  }
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

proto::Job OddParametersJob() {
  return Placed("dp=2,pp=2", {"x=dp,_"}, 2, 3,
                "optimizer { kind: MOMENTUM lr: 0.1 clip_norm: 0.01 } bucket_bytes: 1");
}

TEST_P(EachScheduleTest, AStageMayBeWhollyFrozen) {
  for (const char* frozen : {"part0.*", "part1.*"}) {
    for (const int zero : {0, 3}) {
      SCOPED_TRACE(absl::StrCat(frozen, ", ZeRO ", zero));
      proto::Job job = Scheduled(OddParametersJob());
      job.add_freeze(frozen);
      job.mutable_zero()->set_stage(zero);
      ExpectMatchesOracle(OddParameters(), job);
    }
  }
}

TEST_P(EachScheduleTest, ASwappedPairOfTransfersIsRefused) {
  proto::Plan message = MustCompile(OddParameters(), Scheduled(OddParametersJob())).message();
  proto::Stage& stage = *message.mutable_stages(0);
  std::vector<proto::Call*> transfers;
  for (proto::Call& call : *stage.mutable_schedule()) {
    if (stage.sections(call.section()).kind() == proto::Section::TRANSFER) {
      transfers.push_back(&call);
    }
  }
  // The first stage now receives a gradient before it sends what the other expects first.
  const auto pair =
      std::ranges::adjacent_find(transfers, std::not_equal_to(), &proto::Call::section);
  ASSERT_NE(pair, transfers.end());
  pair[0]->Swap(pair[1]);
  const absl::Status status = plan::Verify(plan::Plan::Create(message).value());
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_THAT(status.message(), HasSubstr("deadlock"));
}

// With `skip`, the last part also reads the first one's result.
proto::Program Parts(int parts, bool skip) {
  ProgramBuilder b;
  std::vector<std::string> values = {b.Input("x", proto::F32, {8, 4})};
  for (int part = 0; part < parts; ++part) {
    const auto scope = b.Module(absl::StrCat("part", part));
    std::string x = values.back();
    if (skip && part == parts - 1) x = b.Op("Mul", {x, values[1]});
    values.push_back(b.Op("Tanh", {Linear(b, "fc", x, 4, 4)}));
  }
  b.Output(MeanSquare(b, values.back()), "loss");
  return b.program();
}

constexpr std::string_view kMomentum = "optimizer { kind: MOMENTUM lr: 0.1 }";

TEST_P(EachScheduleTest, TwoRanksPassValuesBackAndForth) {
  for (const int virtual_stages : {2, 4}) {
    const int parts = 2 * virtual_stages;
    ExpectMatchesOracle(Parts(parts, /*skip=*/false),
                        Scheduled(Placed("pp=2", {}, parts, 4, kMomentum), virtual_stages));
  }
}

TEST_P(EachScheduleTest, ASkipGoesStraightToTheStageThatNeedsIt) {
  const proto::Job job = Scheduled(Placed("pp=3", {}, 3, 4, kMomentum));
  ExpectMatchesOracle(Parts(3, /*skip=*/true), job);
  const plan::Plan plan = MustCompile(Parts(3, /*skip=*/true), job);
  std::vector<int> sends(3);
  for (const auto& each : Collectives(StepOf(MustSpecialize(plan, 0)), proto::SEND_RECV)) {
    for (const Message& message : std::get<plan::Collective>(each.operation).moves[0].sends) {
      if (message.count == 2 * 4) ++sends[message.peer];
    }
  }
  EXPECT_THAT(sends, ElementsAre(0, 4, 4));
}

}  // namespace
}  // namespace apcc
