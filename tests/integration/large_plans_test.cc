// What the benchmarks and a search ask of the compiler.
#include <algorithm>
#include <future>
#include <string>

#include "absl/strings/str_cat.h"
#include "benchmarks/llama.h"
#include "compiler/compile.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/rank_classes.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using ::testing::HasSubstr;

constexpr const char* kWholeBlocks = " recompute: RECOMPUTE_FULL ";

proto::Program SmallGpt() {
  return tiny_gpt::BuildModel({.layers = 4,
                               .width = 8,
                               .heads = 2,
                               .vocabulary = 8,
                               .sequence = 4,
                               .ffn = 12,
                               .dropout = 0.1});
}

proto::Job GptJob(std::string_view mesh, int64_t batch, std::string_view rest) {
  proto::Job job = MakeJob(mesh,
                           {"x=dp,_", "labels=dp,_", "*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp",
                            "*.c_proj.weight=tp,_", "*.wte.weight=tp,_"},
                           absl::StrCat("optimizer { kind: MOMENTUM lr: 0.01 } ", rest));
  (*job.mutable_dims())["batch"] = batch;
  return job;
}

std::string Pipeline(std::string_view schedule, int virtual_stages, int microbatches) {
  return absl::StrCat(" pipeline { axis: 'pp' schedule: ", schedule,
                      " virtual_stages: ", virtual_stages,
                      " } microbatches { count: ", microbatches, " } ");
}

TEST(CompileOptionsTest, TwoThreadsAndNoVerifierGiveTheSamePlan) {
  const proto::Job job = GptJob("pp=2,dp=2,tp=2", 8, Pipeline("INTERLEAVED", 2, 4));
  auto compile = [&] {
    return Compile(SmallGpt(), job, {.verify = false}).value().message().ShortDebugString();
  };
  std::future<std::string> other = std::async(std::launch::async, compile);
  const std::string own = compile();
  EXPECT_TRUE(own == other.get());
  EXPECT_TRUE(own == MustCompile(SmallGpt(), job).message().ShortDebugString());
}

TEST(CompileOptionsTest, ACompilationStopsAtAnyPass) {
  const proto::Job job = GptJob("pp=2,dp=1,tp=1", 2, Pipeline("ONE_F_ONE_B", 1, 2));
  auto stopped_at = [&](int last, int& asked) {
    return Compile(SmallGpt(), job, {.should_stop = [&] { return ++asked == last; }}).status();
  };
  int passes = 0;
  ASSERT_TRUE(stopped_at(0, passes).ok());
  ASSERT_GT(passes, 30);
  for (int last = 1; last <= passes; last += 3) {
    int asked = 0;
    EXPECT_EQ(stopped_at(last, asked).code(), absl::StatusCode::kCancelled) << last;
    EXPECT_EQ(asked, last);
  }
}

TEST(WholeBlocksTest, TheLastMatmulAndAllReduceAreRepeated) {
  constexpr int kLayers = 3;
  auto step = [](std::string_view setting) {
    const proto::Job job = MakeJob("tp=2", {"*.up.weight=_,tp", "*.down.weight=tp,_"},
                                   absl::StrCat("optimizer { kind: SGD }", setting));
    return StepOf(MustSpecialize(MustCompile(ResidualMlp(kLayers, 64, 8, 32), job), 0));
  };
  auto matmuls = [](const std::vector<plan::Instruction>& instructions) {
    return std::ranges::count_if(instructions, [](const plan::Instruction& each) {
      return std::holds_alternative<plan::MatMul>(each.operation);
    });
  };
  const auto plain = step("");
  const auto whole = step(kWholeBlocks);
  EXPECT_EQ(matmuls(whole) - matmuls(plain), 2 * kLayers);
  EXPECT_EQ(Collectives(whole, proto::ALL_REDUCE).size(),
            Collectives(plain, proto::ALL_REDUCE).size() + kLayers);
}

TEST(WholeBlocksTest, MatchTheOracle) {
  for (const std::string& rest : {std::string("zero { stage: 3 } sequence_parallel: 'tp'"),
                                  std::string("no_overlap: true")}) {
    ExpectMatchesOracle(SmallGpt(), GptJob("dp=2,tp=2", 2, rest + kWholeBlocks));
  }
  // Some of its blocks are cut in two.
  ExpectMatchesOracle(SmallGpt(),
                      GptJob("pp=3,dp=1,tp=2", 3, Pipeline("ZERO_BUBBLE", 2, 3) + kWholeBlocks));
}

TEST(LargePlansTest, EveryScheduleMatchesTheOracleWithoutOverlap) {
  for (const char* schedule : {"GPIPE", "ONE_F_ONE_B", "INTERLEAVED", "ZERO_BUBBLE"}) {
    for (const int virtual_stages : {1, 2}) {
      if (virtual_stages == 1 && schedule == std::string("INTERLEAVED")) continue;
      SCOPED_TRACE(absl::StrCat(schedule, " ", virtual_stages));
      const std::string pipeline = Pipeline(schedule, virtual_stages, 3);
      ExpectMatchesOracle(SmallGpt(), GptJob("pp=3,dp=1,tp=1", 3, pipeline + "no_overlap: true"));
    }
  }
}

TEST(LargePlansTest, UnevenZeroShardsSetOnlyTheirOwnRanksApart) {
  const proto::Program model = tiny_gpt::BuildModel(
      {.layers = 2, .width = 8192, .heads = 64, .vocabulary = 51200, .sequence = 2048});
  const plan::Plan plan =
      MustCompile(model, GptJob("pp=2,dp=6,tp=8", 12,
                                Pipeline("ONE_F_ONE_B", 1, 2) +
                                    "zero { stage: 1 } precision: BF16 cluster: 'h100:12x8'"));
  // In each stage, the last replica and the others.
  EXPECT_EQ(plan::RankClasses::OfStep(plan, 8).representatives.size(), 4);
}

TEST(LargePlansTest, VirtualStagesRecomputeOnlyWhatTheirRanksLack) {
  const proto::Program model = ResidualMlp(8, 8 * 4096, 8, 32);
  proto::Job job =
      MakeJob("pp=2", {},
              Pipeline("INTERLEAVED", 4, 8) + "optimizer { kind: SGD } recompute: RECOMPUTE_AUTO");
  for (int layer = 0; layer < 8; ++layer) {
    proto::ModuleSettings& module = *job.add_modules();
    module.set_pattern(absl::StrCat("layers.", layer));
    module.set_stage(layer);
  }
  job.set_memory_bytes(MustEstimate(MustCompile(model, job)).peak_memory_bytes - 1);
  const plan::Plan plan = MustCompile(model, job);
  EXPECT_TRUE(MustEstimate(plan).fits);
  EXPECT_THAT(NotesOf(plan), HasSubstr("recomputes 1 of 8 blocks"));
}

TEST(LargePlansTest, APipelineThatCannotFitHasEvenStages) {
  const proto::Program model = ResidualMlp(16, 8 * 4096, 8, 32);
  proto::Job job = MakeJob("pp=4", {}, Pipeline("ONE_F_ONE_B", 1, 8) + "optimizer { kind: SGD }");
  const Estimate ample = MustEstimate(MustCompile(model, job));
  job.set_memory_bytes(ample.peak_memory_bytes * 8 / 10);
  const plan::Plan tight = MustCompile(model, job);
  EXPECT_TRUE(MustEstimate(tight).fits);
  EXPECT_THAT(NotesOf(tight), HasSubstr("To save memory, the slowest has"));
  job.set_memory_bytes(ample.peak_memory_bytes / 10);
  EXPECT_EQ(MustEstimate(MustCompile(model, job)).step_seconds, ample.step_seconds);
}

TEST(LlamaTest, HasThePublishedParameters) {
  int64_t count = 0;
  const proto::Program model = llama::BuildModel();
  for (const proto::Parameter& parameter : model.parameters()) {
    count += ElementCount(Shape(parameter.shape().begin(), parameter.shape().end()));
  }
  EXPECT_EQ(count, 8'030'261'248);
}

TEST(LlamaTest, MatchesTheOracleUnderMegatronsLayout) {
  proto::Job job = MakeJob("tp=2", {"*_proj.weight=_,tp", "*.o_proj.weight=tp,_"},
                           "optimizer { kind: SGD lr: 0.1 } sequence_parallel: 'tp'");
  (*job.mutable_dims())["batch"] = 2;
  ExpectMatchesOracle(llama::BuildModel({.layers = 2,
                                         .width = 16,
                                         .heads = 4,
                                         .key_heads = 2,
                                         .ffn = 24,
                                         .vocabulary = 10,
                                         .sequence = 6}),
                      job);
}

}  // namespace
}  // namespace apcc
