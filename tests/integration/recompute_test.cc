// Recomputation changes no result, and saves what arithmetic says.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/estimate/time_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using ::testing::HasSubstr;

constexpr char kFull[] = " recompute: RECOMPUTE_FULL lean_recompute: true ";
constexpr char kSelective[] = " recompute: RECOMPUTE_SELECTIVE ";
constexpr char kUnfused[] = " attention: UNFUSED ";
constexpr char kSplitSequence[] = " sequence_parallel: 'tp' ";

template <typename... Settings>
proto::Job Training(std::string_view mesh, const std::vector<std::string>& shards,
                    const Settings&... settings) {
  return MakeJob(mesh, shards, absl::StrCat("optimizer { kind: SGD lr: 0.01 }", settings...));
}

template <typename... Settings>
proto::Job Megatron(std::string_view mesh, const Settings&... settings) {
  return Training(mesh, {"x=dp,_,_", "*.in_*.weight=_,tp", "*.out.weight=tp,_"}, settings...);
}

std::string Auto(int64_t bytes) {
  return absl::StrCat(" recompute: RECOMPUTE_AUTO memory_bytes: ", bytes);
}

int64_t Peak(const plan::Plan& plan) { return MustEstimate(plan).peak_memory_bytes; }

double Flops(const plan::Plan& plan) {
  double flops = 0;
  for (const plan::Instruction& each : StepOf(MustSpecialize(plan, 0))) flops += MatMulFlops(each);
  return flops;
}

size_t Count(const plan::Plan& plan, proto::CollectiveKind kind, int64_t rank = 0) {
  return Collectives(StepOf(MustSpecialize(plan, rank)), kind).size();
}

// Activations dwarf the weights. A block keeps its input and the tanh's result.
constexpr int64_t kRows = 4096;
constexpr int64_t kInputBytes = kRows * 8 * 4;
constexpr int64_t kHiddenBytes = kRows * 32 * 4;
constexpr double kMatmulFlops = 2.0 * kRows * 8 * 32;
proto::Program Mlp(int layers) { return ResidualMlp(layers, kRows, 8, 32); }

TEST(RecomputeTest, FullKeepsOnlyEachBlocksInput) {
  for (const bool named : {true, false}) {
    auto compile = [&](int layers, const char* setting) {
      return MustCompile(named ? Mlp(layers) : WithoutModules(Mlp(layers)),
                         Training("", {}, setting));
    };
    const plan::Plan full = compile(6, kFull);
    EXPECT_THAT(NotesOf(full), HasSubstr("recomputes 6 blocks"));
    // The first block's input is the step's, and the loss keeps its own.
    EXPECT_LE(KeptBytes(full), 6 * kInputBytes);

    // One block's working set, and the arena's gaps, do not grow with the depth. Weights do.
    constexpr int64_t kWeightBytes = int64_t{6} * 4 * 2560;
    EXPECT_NEAR(Peak(compile(12, kFull)) - Peak(full), 6 * kInputBytes, kWeightBytes);
    EXPECT_NEAR(Peak(compile(12, "")) - Peak(compile(6, "")), 6 * (kInputBytes + kHiddenBytes),
                kWeightBytes);
  }
}

TEST(RecomputeTest, NoBlockRepeatsItsLastMatmulOrAllReduceAndMfuLeavesRepeatsOut) {
  const std::vector<std::string> shards = {"*.up.weight=_,tp", "*.down.weight=tp,_"};
  const plan::Plan plain = MustCompile(Mlp(3), Training("tp=2", shards));
  const plan::Plan full = MustCompile(Mlp(3), Training("tp=2", shards, kFull));
  EXPECT_EQ(Flops(full) - Flops(plain), 3 * kMatmulFlops / 2);
  EXPECT_EQ(Count(full, proto::ALL_REDUCE), Count(plain, proto::ALL_REDUCE));
  // Two matmuls in each block, with two gradients each, but for that of `x`.
  EXPECT_EQ(full.message().model_flops(), 17 * kMatmulFlops);
  EXPECT_LT(MustEstimate(full).mfu, MustEstimate(plain).mfu);
}

TEST(RecomputeTest, TheLastMatchingModuleSettingWins) {
  auto repeats = [](const auto&... settings) {
    return (Flops(MustCompile(Mlp(4), Training("", {}, settings...))) - 23 * kMatmulFlops) /
           kMatmulFlops;
  };
  const std::string all = "modules { pattern: 'layers.*' recompute: RECOMPUTE_FULL }";
  const std::string not_one = "modules { pattern: 'layers.1' recompute: RECOMPUTE_NONE }";
  EXPECT_EQ(repeats("modules { pattern: 'layers.2' recompute: RECOMPUTE_FULL }"), 1);
  EXPECT_EQ(repeats(kFull, not_one), 3);
  EXPECT_EQ(repeats(all, not_one), 3);
  EXPECT_EQ(repeats(not_one, all), 4);
  EXPECT_EQ(repeats(kFull, "modules { pattern: '*.up' recompute: RECOMPUTE_NONE }"), 0);
}

TEST(RecomputeTest, AnUnknownModuleIsAnError) {
  const proto::Job job =
      Training("", {}, "modules { pattern: 'layer.1' recompute: RECOMPUTE_FULL }");
  EXPECT_THAT(CompileError(Mlp(2), job), HasSubstr("did you mean 'layers.1'"));
  EXPECT_THAT(CompileError(WithoutModules(Mlp(2)), job), HasSubstr("names none"));
}

TEST(RecomputeTest, WhatCrossesMeshesInsideABlockIsKept) {
  auto job = [](const char* setting) {
    return Training("", {}, setting, R"pb(
      meshes {
        name: "A"
        axes { name: "x" size: 1 }
        ranks: 0
      }
      meshes {
        name: "B"
        axes { name: "x" size: 1 }
        ranks: 1
      }
      shard { pattern: "*.up.weight" spec: "_,_" mesh: "A" }
      shard { pattern: "*.down.weight" spec: "_,_" mesh: "B" }
    )pb");
  };
  const proto::Program program = ResidualMlp(2, 5, 8, 32);
  EXPECT_EQ(Count(MustCompile(program, job(kFull)), proto::SEND_RECV),
            Count(MustCompile(program, job("")), proto::SEND_RECV));
  ExpectMatchesOracle(program, job(kFull));
}

// With all weights 1, both gradients equal the result, and show the mask that the backward pass
// saw.
TEST(RecomputeTest, DropoutHasTheSameMaskAgain) {
  ProgramBuilder b;
  std::string y = b.Input("ones", proto::F32, {8, 16});
  {
    const auto scope = b.Module("block");
    y = b.Op("Mul", {y, b.Parameter("first", {8, 16}, FillSource(1))});
    y = TrainingDropout(b, y, 0.5);
    y = b.NamedOp("y", "Mul", {y, b.Parameter("second", {8, 16}, FillSource(1))});
  }
  b.Output(SumOfAll(b, y), "loss");
  const NamedTensors inputs = {{"ones", Floats({8, 16}, std::vector<double>(128, 1))}};
  std::vector<double> expected;
  for (const char* layout : {"ones=_,_", "ones=a,b", "ones=b+a,_", "ones=_,a+b"}) {
    for (const char* mode : {"RECOMPUTE_NONE", "RECOMPUTE_FULL"}) {
      const proto::Job job = MakeJob(
          "a=2,b=2", {layout},
          absl::StrCat("optimizer { kind: SGD lr: 0 } output_gradients: true keep_outputs: '*.y' ",
                       "modules { pattern: 'block' recompute: ", mode, " }"));
      const NamedTensors outputs = ExpectMatchesOracle(b.program(), job, inputs);
      if (expected.empty()) expected = outputs.at("block.y").floats;
      for (const char* name : {"block.y", "block.first:gradient", "block.second:gradient"}) {
        EXPECT_EQ(outputs.at(name).floats, expected) << name << " " << layout << " " << mode;
      }
    }
  }
  EXPECT_NEAR(std::ranges::count(expected, 0), 64, 24);
}

TEST(RecomputeTest, ATransformerWithDropoutMatchesTheOracle) {
  const proto::Program program = Transformer({.batch = 3, .sequence = 5});
  ExpectMatchesOracle(program, Megatron("dp=2,tp=2", kFull));
  ExpectMatchesOracle(program, Megatron("dp=2,tp=2", kSelective, kUnfused, kSplitSequence));
  ExpectMatchesOracle(WithoutModules(program),
                      Megatron("dp=1,tp=3", kFull, kUnfused, kSplitSequence));
}

TEST(RecomputeTest, SelectiveLeavesFusedAttentionAlone) {
  EXPECT_EQ(
      MustCompile(Transformer({}), Megatron("dp=1,tp=2", kSelective))
          .message()
          .stages(0)
          .SerializeAsString(),
      MustCompile(Transformer({}), Megatron("dp=1,tp=2")).message().stages(0).SerializeAsString());
}

// What one more layer keeps in bf16 on 8 ranks, in units of s·b·h, for the 22B model of arXiv
// 2205.05198.
class LayerBytesTest : public testing::Test {
 protected:
  static constexpr double kT = 8;
  static constexpr TransformerSize kSize = {2, 4, 2048, 6144, 64};
  // a·s / (h·t)
  static constexpr double kScores = 1.0 * kSize.heads * kSize.sequence / kSize.width / kT;

  template <typename... Settings>
  static double Kept(const Settings&... settings) {
    const proto::Job job = Megatron("dp=1,tp=8", "precision: BF16", settings...);
    auto of_layer = [&](int64_t batch) {
      TransformerSize size = kSize;
      size.batch = batch;
      const int64_t shallow = KeptBytes(MustCompile(Transformer(size), job));
      ++size.layers;
      return KeptBytes(MustCompile(Transformer(size), job)) - shallow;
    };
    // The 16-bit weights do not grow with the batch, and cancel.
    return static_cast<double>(of_layer(2 * kSize.batch) - of_layer(kSize.batch)) /
           (kSize.sequence * kSize.batch * kSize.width);
  }
};

// The paper's 10 + 24/t + 5·a·s/(h·t) has a byte for each element of three dropout masks, and apcc
// makes those again. It keeps a key for each row instead, and the norms' and softmax's statistics.
constexpr double kRowVectors = 0.04;

TEST_F(LayerBytesTest, UnfusedAttention) {
  EXPECT_NEAR(Kept(kUnfused), 8 + 24 / kT + 4 * kScores, kRowVectors);
}

TEST_F(LayerBytesTest, SelectiveDropsTheScores) {
  EXPECT_NEAR(Kept(kUnfused, kSelective), 8 + 24 / kT, kRowVectors);
}

TEST_F(LayerBytesTest, SequenceParallelismKeepsOnlySplitValues) {
  EXPECT_NEAR(Kept(kUnfused, kSelective, kSplitSequence), 32 / kT, kRowVectors);
  EXPECT_NEAR(Kept(kSplitSequence), 32 / kT, kRowVectors);
}

TEST_F(LayerBytesTest, FullKeepsTheInput) {
  EXPECT_EQ(Kept(kUnfused, kFull), 2);
  EXPECT_EQ(Kept(kFull, kSplitSequence), 2 / kT);
}

TEST(RecomputeTest, ASharedMaskIsMadeAgain) {
  const TransformerSize size = {.batch = 1, .sequence = 512};
  EXPECT_LT(KeptBytes(MustCompile(Transformer(size), Megatron("dp=1,tp=1", kFull, kUnfused))),
            size.sequence * size.sequence);
}

TEST(AutoRecomputeTest, TakesTheFewestBlocksThatFit) {
  const int64_t plain = Peak(MustCompile(Mlp(8), Training("", {})));
  EXPECT_THAT(NotesOf(MustCompile(Mlp(8), Training("", {}, Auto(plain)))), HasSubstr("no block"));
  const plan::Plan plan = MustCompile(Mlp(8), Training("", {}, Auto(plain - 5 * kHiddenBytes / 2)));
  EXPECT_THAT(NotesOf(plan), HasSubstr("3 of 8 blocks ('layers.0' to 'layers.2')"));
  EXPECT_TRUE(MustEstimate(plan).fits);
  EXPECT_EQ(MustCompile(Mlp(8), plan.message().job()).message().SerializeAsString(),
            plan.message().SerializeAsString());
}

TEST(AutoRecomputeTest, PrefersScoresWhereTheyAreCheaper) {
  const proto::Program program = Transformer({4, 1, 2048, 4096, 32});
  const std::string settings = absl::StrCat(kUnfused, "cluster: 'a100' precision: BF16");
  const int64_t limit = Peak(MustCompile(program, Megatron("dp=1,tp=8", settings, kSelective)));
  const plan::Plan plan = MustCompile(program, Megatron("dp=1,tp=8", settings, Auto(limit)));
  EXPECT_THAT(NotesOf(plan), HasSubstr("recomputes the scores of"));
  EXPECT_TRUE(MustEstimate(plan).fits);
}

TEST(AutoRecomputeTest, MergesBlocksWhenTheirInputsAreTooMuch) {
  const proto::Program program = ResidualMlp(24, 512, 4, 4);
  const int64_t full = Peak(MustCompile(program, Training("", {}, kFull)));
  const plan::Plan merged = MustCompile(program, Training("", {}, Auto(full - 1)));
  EXPECT_THAT(NotesOf(merged), testing::ContainsRegex(" of 24 blocks .*merged into"));
  EXPECT_TRUE(MustEstimate(merged).fits);

  const plan::Plan smallest = MustCompile(program, Training("", {}, Auto(1)));
  EXPECT_FALSE(MustEstimate(smallest).fits);
  EXPECT_LT(Peak(smallest), Peak(merged));
}

TEST(AutoRecomputeTest, MergedBlocksMatchTheOracle) {
  const proto::Program narrow = ResidualMlp(8, 256, 2, 2);
  ASSERT_THAT(NotesOf(MustCompile(narrow, Training("", {}, Auto(1)))), HasSubstr("merged"));
  ExpectMatchesOracle(narrow, Training("", {}, Auto(1)));
}

TEST(AutoRecomputeTest, OnlyTheMeshThatIsShortRecomputes) {
  auto job = [](const std::string& setting) {
    return Training("", {}, setting, R"pb(
      meshes {
        name: "A"
        axes { name: "x" size: 1 }
        ranks: 0
      }
      meshes {
        name: "B"
        axes { name: "x" size: 1 }
        ranks: 1
      }
      shard { pattern: "*.weight" spec: "_,_" mesh: "B" }
      shard { pattern: "layers.0.*.weight" spec: "_,_" mesh: "A" }
      shard { pattern: "layers.1.*.weight" spec: "_,_" mesh: "A" }
    )pb");
  };
  const int64_t plain = Peak(MustCompile(Mlp(8), job("")));
  EXPECT_THAT(NotesOf(MustCompile(Mlp(8), job(Auto(plain - 3 * kHiddenBytes / 2)))),
              HasSubstr("2 of 8 blocks ('layers.2' to 'layers.3')"));
}

}  // namespace
}  // namespace apcc
