// ZeRO: what is stored, what travels, and for how long a gathered weight lives.
#include <array>
#include <variant>

#include "absl/strings/str_cat.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The layers have these widths, the input's first.
proto::Program Chain(const std::vector<int64_t>& widths, int64_t batch = 8) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {batch, widths[0]});
  for (size_t i = 1; i < widths.size(); ++i) {
    x = b.Op("Tanh", {Linear(b, absl::StrCat("layers.", i - 1), x, widths[i - 1], widths[i])});
  }
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

proto::Job Zero(std::string_view mesh, std::string_view zero, std::string_view rest = "") {
  return MakeJob(mesh, {"x=dp,_"},
                 absl::StrCat("optimizer { kind: MOMENTUM lr: 0.1 } zero { ", zero, " } ", rest));
}

std::vector<plan::Instruction> StepOfRankZero(const proto::Program& model, const proto::Job& job) {
  return StepOf(MustSpecialize(MustCompile(model, job), 0));
}

// For each collective, the elements of its whole tensors.
std::vector<int64_t> Sizes(const std::vector<plan::Instruction>& step, proto::CollectiveKind kind) {
  std::vector<int64_t> sizes;
  for (const plan::Instruction& collective : Collectives(step, kind)) {
    sizes.push_back(0);
    for (const plan::View& view :
         kind == proto::ALL_GATHER ? collective.outputs : collective.inputs) {
      sizes.back() += ElementCount(view.shape);
    }
  }
  return sizes;
}

TEST(ZeroTest, OddSizesWorkAtEveryStage) {
  for (const char* stage : {"stage: 1", "stage: 2", "stage: 3"}) {
    SCOPED_TRACE(stage);
    ExpectMatchesOracle(Chain({1001, 1024}, 2), Zero("dp=2", stage));
    ExpectMatchesOracle(Chain({5, 3, 3}), Zero("dp=4", stage));
  }
}

TEST(ZeroTest, EachLayerTravelsAsOne) {
  const auto step = StepOfRankZero(Chain({10, 10, 10, 10}), Zero("dp=2", "stage: 3"));
  // Backward, the last layer is still there, and the first one's weight has no use.
  EXPECT_THAT(Sizes(step, proto::ALL_GATHER), ElementsAre(110, 110, 110, 100));
  EXPECT_THAT(Sizes(step, proto::REDUCE_SCATTER), ElementsAre(110, 110, 110));
}

TEST(ZeroTest, WhatIsKeptIsNotGatheredAgain) {
  const proto::Program model = Chain({8, 8, 8, 8});
  for (const char* zero : {"stage: 1", "stage: 2", "stage: 3 keep_whole: true"}) {
    EXPECT_THAT(Sizes(StepOfRankZero(model, Zero("dp=4", zero)), proto::ALL_GATHER),
                ElementsAre(72, 72, 72));
  }
  const proto::Job in_pairs = Zero("dp=4", "stage: 3 keep_sharded_over: 2");
  std::vector<size_t> groups;
  for (const auto& gather : Collectives(StepOfRankZero(model, in_pairs), proto::ALL_GATHER)) {
    groups.push_back(std::get<plan::Collective>(gather.operation).group.size());
  }
  EXPECT_THAT(groups, ElementsAre(4, 4, 4, 2));
  ExpectMatchesOracle(model, in_pairs);
}

TEST(ZeroTest, FrozenWeightsAreReleased) {
  constexpr int64_t kWeight = 256 * 256;
  const proto::Program model = Chain(std::vector<int64_t>(9, 256));
  const proto::Job job = Zero("dp=4", "stage: 3", "train_only: '*.bias'");
  const plan::RankProgram rank = MustSpecialize(MustCompile(model, job), 0);
  const auto step = StepOf(rank);
  EXPECT_THAT(Sizes(step, proto::REDUCE_SCATTER),
              ElementsAre(256, 256, 256, 256, 256, 256, 256, 256));
  // The shards of eight weights are as large as two, and all else is smaller than one.
  EXPECT_LT(rank.arena_bytes, (2 + 2 + 1) * kWeight * 4);
  EXPECT_GT(rank.arena_bytes, (2 + 2) * kWeight * 4) << "the next weight is not prefetched";
  ExpectMatchesOracle(Chain(std::vector<int64_t>(9, 16)), job);
}

TEST(ZeroTest, WholeGradientsAreTransientFromStageTwo) {
  constexpr int64_t kWeightBytes = int64_t{256} * 256 * 4;
  const proto::Program model = Chain(std::vector<int64_t>(17, 256));
  auto weights_at = [&](std::string_view zero) {
    return MustEstimate(MustCompile(model, Zero("dp=8", zero))).peak_memory_bytes / kWeightBytes;
  };
  // Weights, momentum and reduced gradients are 16 / 8 each. At most three whole gradients live.
  EXPECT_LE(weights_at("stage: 2"), 6 + 16 + 3);
  EXPECT_LE(weights_at("stage: 3"), 6 + 2 + 3);
}

// The paper's model and figures: arXiv 1910.02054, figure 1.
TEST(ZeroTest, ModelStateIsThePapers) {
  const proto::Program model = tiny_gpt::BuildModel(
      {.layers = 36, .width = 4096, .heads = 32, .vocabulary = 50257, .sequence = 1024});
  double parameters = 0;
  for (const proto::Parameter& each : model.parameters()) {
    parameters += static_cast<double>(ElementCount(each.shape()));
  }
  ASSERT_NEAR(parameters, 7.5e9, 0.05e9);
  // At stage 3 it has 16 / 64, with a 16-bit shard that we cast anew for each gather.
  const std::array<double, 4> bytes_each = {16, 4 + 12.0 / 64, 2 + 14.0 / 64, 14.0 / 64};
  for (int stage = 0; stage < 4; ++stage) {
    const proto::Job job =
        MakeJob("dp=64", {"x=dp,_", "labels=dp,_"},
                absl::StrCat("dims { key: 'batch' value: 64 } cluster: 'a100:8x8' precision: BF16 "
                             "optimizer { kind: ADAM } recompute: RECOMPUTE_FULL zero { stage: ",
                             stage, " }"));
    const Estimate estimate = MustEstimate(MustCompile(model, job));
    const double paper = bytes_each[stage] * parameters;
    EXPECT_NEAR(static_cast<double>(estimate.model_state_bytes) / paper, 1, 0.01) << stage;
    // The arena bears it out: activations, logits and a few layers in flight take under 3 GB.
    EXPECT_LT(static_cast<double>(estimate.peak_memory_bytes), paper + 3e9) << stage;
  }
}

TEST(ZeroTest, ShardsWithinANodeAndReplicatesAcrossNodes) {
  const proto::Program model = Chain({8, 8, 8}, 12);
  const proto::Job job = Zero("dp=6", "stage: 3 within_node: true", "cluster: 'h100:2x3'");
  const auto step = StepOf(MustSpecialize(MustCompile(model, job), 4));
  for (const proto::CollectiveKind kind : {proto::ALL_GATHER, proto::REDUCE_SCATTER}) {
    EXPECT_GE(Collectives(step, kind).size(), 2);
    for (const plan::Instruction& collective : Collectives(step, kind)) {
      EXPECT_THAT(std::get<plan::Collective>(collective.operation).group, ElementsAre(3, 4, 5));
    }
  }
  ExpectMatchesOracle(model, job);
}

TEST(ZeroTest, SplitsOverSeveralAxesAndBesideTensorParallelism) {
  const proto::Program model = Chain({6, 12, 6});
  ExpectMatchesOracle(model, MakeJob("a=2,b=3", {"x=a+b,_"},
                                     "optimizer { kind: MOMENTUM lr: 0.1 } zero { stage: 3 }"));
  proto::Job job = MakeJob("dp=3,tp=2", {"x=dp,_", "*.0.weight=_,tp", "*.1.weight=tp,_"},
                           "optimizer { kind: MOMENTUM lr: 0.1 } zero { stage: 3 }");
  ExpectMatchesOracle(model, job);
  job.mutable_zero()->add_axes("dp");
  job.mutable_zero()->add_axes("tp");
  ExpectMatchesOracle(model, job);
}

TEST(ZeroTest, BucketsTakeCommunicatorsInTurn) {
  const proto::Program model = Chain({8, 8, 8, 8, 8});
  auto streams = [&](const proto::Job& job, proto::CollectiveKind kind) {
    ExpectMatchesOracle(model, job);
    std::vector<int> found;
    for (const auto& each : Collectives(StepOfRankZero(model, job), kind)) {
      if (ElementCount(each.inputs[0].shape) > 1) found.push_back(each.stream);
    }
    return found;
  };
  const proto::Job sharded = Zero("dp=2", "stage: 2", "communicators: 3");
  EXPECT_THAT(streams(sharded, proto::ALL_GATHER), ElementsAre(2, 3, 4, 2));
  EXPECT_THAT(streams(sharded, proto::REDUCE_SCATTER), ElementsAre(2, 3, 4, 2));
  EXPECT_THAT(streams(Zero("dp=2", "", "communicators: 2 bucket_bytes: 288"), proto::ALL_REDUCE),
              ElementsAre(2, 3, 2, 3));
  EXPECT_THAT(streams(Zero("dp=2", "stage: 3", "no_overlap: true"), proto::ALL_GATHER), Each(0));
}

TEST(ZeroTest, AModuleMayHaveItsOwnStage) {
  const proto::Job job = Zero("dp=2", "stage: 3", "modules { pattern: 'layers.1' zero_stage: 0 }");
  EXPECT_THAT(Sizes(StepOfRankZero(Chain({4, 6, 8, 2}), job), proto::REDUCE_SCATTER),
              ElementsAre(18, 30));
  ExpectMatchesOracle(Chain({4, 6, 8, 2}), job);
}

TEST(ZeroTest, AModuleHoldsATiedParameterUnderAnyName) {
  proto::Program model = Chain({4, 6, 8, 2});
  for (proto::Parameter& parameter : *model.mutable_parameters()) {
    if (parameter.name() == "layers.1.weight") parameter.add_aliases("head.weight");
  }
  const proto::Job job = Zero("dp=2", "stage: 3", "modules { pattern: 'head' zero_stage: 0 }");
  EXPECT_THAT(Sizes(StepOfRankZero(model, job), proto::REDUCE_SCATTER), ElementsAre(18, 8, 30));
}

TEST(ZeroTest, NamesASettingThatTheMeshRulesOut) {
  auto error = [](const proto::Job& job) { return CompileError(Chain({4, 4}), job); };
  EXPECT_THAT(error(Zero("dp=4", "stage: 3 keep_sharded_over: 3")),
              HasSubstr("--reshard-after-forward 3: the 4 ranks"));
  EXPECT_THAT(error(Zero("dp=4", "stage: 1 axes: 'pd'")), HasSubstr("did you mean 'dp'"));
  EXPECT_THAT(error(Zero("dp=4", "", "modules { pattern: 'layer.0' zero_stage: 1 }")),
              HasSubstr("matches no module"));
}

}  // namespace
}  // namespace apcc
