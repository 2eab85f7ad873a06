// Profiles of plans of every kind. Expected values come from arithmetic.
#include "compiler/profile/profile.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/profile/outline.h"
#include "compiler/profile/profile_output.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc::profile {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Pass = MemoryTrace::Pass;

constexpr std::string_view kSgd = "optimizer { kind: SGD }";
constexpr int64_t kBatch = 8;
constexpr tiny_gpt::Sizes kGpt = {.layers = 4, .width = 16, .vocabulary = 50, .sequence = 8};

Profile MustProfile(const proto::Program& program, const proto::Job& job,
                    const ProfileOptions& options = {}) {
  absl::StatusOr<Profile> profile = ProfileModel(program, job, MustCompile(program, job), options);
  CHECK_OK(profile);
  return *std::move(profile);
}

const Module& ModuleAt(const Profile& profile, std::string_view path) {
  return profile.tree[profile.tree.Find(path).value()];
}

proto::Job GptJob(std::string_view mesh, const std::vector<std::string>& shards,
                  std::string_view rest = "") {
  return MakeJob(mesh, shards,
                 absl::StrCat(kSgd, " dims { key: 'batch' value: ", kBatch, " } ", rest));
}

// Layers "fc.0", "fc.1"... of [10, 10], on a batch of 4.
proto::Program Chain(int layers) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {4, 10});
  for (int i = 0; i < layers; ++i) x = Linear(b, absl::StrCat("fc.", i), x, 10, 10);
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

std::vector<int64_t> Column(const MemoryTrace& trace, Pass pass,
                            int64_t MemoryTrace::Row::* field) {
  std::vector<int64_t> column;
  for (const MemoryTrace::Row& row : trace.rows) {
    if (row.pass == pass && row.is_leaf) column.push_back(row.*field);
  }
  return column;
}

struct Layout {
  std::string name;
  proto::Job job;
  int64_t model = 1;
  int64_t data = 1;
};

std::vector<Layout> GptLayouts() {
  const std::vector<std::string> batch = {"x=dp,_", "labels=dp,_"};
  const std::vector<std::string> megatron = {"*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp",
                                             "*.c_proj.weight=tp,_", "x=dp,_", "labels=dp,_"};
  return {
      {"OneRank", GptJob("", {})},
      {"UnevenBatch", GptJob("dp=3", batch), 1, 3},
      {"Sequence", GptJob("sp=4", {"x=_,sp", "labels=_,sp"}), 1, 4},
      {"BatchAndSequence", GptJob("dp=2,sp=2", {"x=dp,sp", "labels=dp,sp"}), 1, 4},
      {"ShardedByHand", GptJob("dp=2", {"x=dp,_", "labels=dp,_", "*.c_fc.weight=dp,_"}), 1, 2},
      {"Megatron", GptJob("dp=2,tp=4", megatron, "sequence_parallel: 'tp'"), 4, 2},
      {"Savings",
       GptJob("dp=2", batch, "zero { stage: 3 } recompute: RECOMPUTE_FULL precision: BF16"), 1, 2},
      {"Microbatches", GptJob("dp=2", batch, "microbatches { count: 3 } zero { stage: 2 }"), 1, 2},
      {"Interleaved",
       GptJob("pp=2,dp=2", batch,
              "microbatches { count: 4 } pipeline { axis: 'pp' virtual_stages: 2 }"),
       2, 2},
      {"ZeroBubble",
       GptJob("pp=2", {},
              "microbatches { count: 4 } pipeline { axis: 'pp' schedule: ZERO_BUBBLE }"),
       2, 1},
  };
}

class GptProfile : public testing::TestWithParam<Layout> {};

TEST_P(GptProfile, CountsTheModelAndAccountsForThePlan) {
  const Layout& layout = GetParam();
  const Profile profile =
      MustProfile(tiny_gpt::BuildModel(kGpt), layout.job, {.memory_trace = true});
  EXPECT_EQ(profile.sizes.world, layout.model * layout.data);
  EXPECT_EQ(profile.sizes.model, layout.model);
  EXPECT_EQ(profile.sizes.data, layout.data);

  const int64_t h = kGpt.width;
  const int64_t s = kGpt.sequence;
  const Module& root = ModuleAt(profile, "");
  EXPECT_EQ(root.parameter_count,
            kGpt.layers * (12 * h * h + 13 * h) + (kGpt.vocabulary + s + 2) * h);
  const int64_t macs = kBatch * s * (kGpt.layers * (12 * h * h + 2 * s * h) + kGpt.vocabulary * h);
  EXPECT_EQ(root.total.forward.macs, macs);
  EXPECT_EQ(root.total.backward.macs, 2 * macs);

  // Each layer's c_fc is in one rank's trace, once in each direction.
  std::vector<std::string> forward;
  std::vector<std::string> backward;
  for (const MemoryTrace& trace : profile.memory_traces) {
    for (const MemoryTrace::Row& row : trace.rows) {
      const Module& module = profile.tree[row.module];
      EXPECT_LE(std::max(row.before_bytes, row.after_bytes), row.peak_bytes) << module.path;
      EXPECT_LE(row.peak_bytes, trace.peak_bytes) << module.path;
      if (module.name() != "c_fc" || row.pass == Pass::kWeightGradient) continue;
      (row.pass == Pass::kForward ? forward : backward).push_back(module.path);
      EXPECT_GT(module.total.estimated.forward, 0) << module.path;
      EXPECT_GT(module.total.estimated.backward, 0) << module.path;
    }
  }
  EXPECT_EQ(forward.size(), kGpt.layers);
  EXPECT_THAT(backward, testing::UnorderedElementsAreArray(forward));
}

INSTANTIATE_TEST_SUITE_P(, GptProfile, testing::ValuesIn(GptLayouts()),
                         [](const auto& info) { return info.param.name; });

TEST(Profile, GivesEveryMomentOfOneRankToSomeModule) {
  const proto::Program program = tiny_gpt::BuildModel(kGpt);
  const Profile profile = MustProfile(program, GptJob("", {}));
  EXPECT_NEAR(ModuleAt(profile, "").total.estimated.total() / profile.step_seconds, 1, 1e-9);

  const plan::Plan plan = MustCompile(program, GptJob("", {}));
  const ModuleTree of_plan = ModulesOfPlan(
      plan, StepTrace::Simulate(plan, Cluster::Create(plan.message().cluster()).value()).value());
  for (int i = 0; i < of_plan.size(); ++i) {
    const Module& expected = ModuleAt(profile, of_plan[i].path);
    EXPECT_EQ(of_plan[i].parameter_count, expected.parameter_count) << expected.path;
    EXPECT_NEAR(of_plan[i].total.estimated.total(), expected.total.estimated.total(), 1e-12);
  }
}

TEST(Profile, AnAxisThatSplitsFeaturesIsNotDataParallel) {
  const Profile profile = MustProfile(Chain(2), MakeJob("tp=2", {"x=_,tp", "fc.0.weight=tp,_"}));
  EXPECT_EQ(profile.sizes.model, 2);
  EXPECT_EQ(profile.sizes.data, 1);
}

TEST(Profile, SharesAKernelAmongTheModulesInIt) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {64, 64});
  for (const auto& [module, ops] : {std::pair("one", 1), std::pair("three", 3)}) {
    const auto scope = b.Module(module);
    for (int i = 0; i < ops; ++i) x = b.Op("Tanh", {x});
  }
  b.Output(x);
  const Profile profile = MustProfile(b.program(), MakeJob("", {}));
  EXPECT_NEAR(ModuleAt(profile, "one").total.estimated.forward / profile.step_seconds, 0.25, 1e-9);
  EXPECT_EQ(ModuleAt(profile, "three").total.forward.flops(), 3 * 64 * 64);
}

TEST(Profile, CountsOnlyTheGradientsThatAreNeeded) {
  const Profile profile =
      MustProfile(Chain(4), MakeJob("", {}, absl::StrCat(kSgd, " freeze: ['fc.0.*', 'fc.2.*']")),
                  {.memory_trace = true});
  std::vector<double> macs;
  for (const int layer : ModuleAt(profile, "fc").children) {
    macs.push_back(profile.tree[layer].total.backward.macs);
  }
  // Nothing, the weight's gradient, the input's, and both.
  EXPECT_THAT(macs, ElementsAre(0, 400, 400, 800));
  EXPECT_EQ(ModuleAt(profile, "").trained_count, 220);
  EXPECT_THAT(Column(profile.memory_traces[0], Pass::kBackward, &MemoryTrace::Row::produced_bytes),
              ElementsAre(160, 160, 0));
}

TEST(Profile, NamesLayersAfterTheirParametersWhereNodesHaveNoModule) {
  proto::Program program = Chain(2);
  for (proto::Node& node : *program.mutable_nodes()) node.clear_module();
  const Profile profile = MustProfile(program, MakeJob("", {}));
  EXPECT_EQ(ModuleAt(profile, "fc.1").parameter_count, 110);
  EXPECT_EQ(ModuleAt(profile, "fc.1").total.forward.flops(), 800);
  EXPECT_GT(ModuleAt(profile, "fc.1").total.estimated.forward, 0);
}

TEST(Profile, LeavesIgnoredModulesOutOfEveryTotal) {
  const Profile profile =
      MustProfile(Chain(3), MakeJob("", {}, kSgd), {.ignored = {"*.1"}, .memory_trace = true});
  EXPECT_EQ(ModuleAt(profile, "").parameter_count, 220);
  EXPECT_EQ(ModuleAt(profile, "").total.forward.macs, 800);
  EXPECT_EQ(profile.memory_traces[0].activation_bytes, 2 * 160);
  EXPECT_THAT(ProfileJson(profile, {}), Not(HasSubstr("fc.1")));
}

TEST(Profile, FoldsEqualLayersAndKeepsTheSlowest) {
  const Profile profile = MustProfile(Chain(100), MakeJob("", {}));
  EXPECT_THAT(ProfileText(profile, {}), HasSubstr("0..99, each"));
  EXPECT_THAT(ProfileText(profile, {}, /*fold=*/false), Not(HasSubstr("each")));

  const std::vector<OutlineEntry> entries = Outline(profile, {.top = 2}, /*fold=*/false);
  const auto others = std::ranges::find(entries, OutlineEntry::Kind::kOthers, &OutlineEntry::kind);
  ASSERT_NE(others, entries.end());
  EXPECT_EQ(others->repeats, 98);
  EXPECT_EQ(others->costs.forward.macs, 98 * 400);
}

TEST(MemoryTrace, ShowsARanksOwnShardOfOneMicrobatchInTheJobsPrecision) {
  const proto::Job job = MakeJob("dp=3", {"x=dp,_"}, absl::StrCat(kSgd, " precision: BF16"));
  // The four rows lie as 2, 2 and 0.
  for (const auto [rank, rows] : {std::pair(0, 2), std::pair(2, 0)}) {
    const Profile profile = MustProfile(Chain(2), job, {.memory_trace = true, .rank = rank});
    EXPECT_EQ(profile.memory_traces[0].rows[0].produced_bytes, rows * 10 * 2);
  }
  const Profile profile =
      MustProfile(Chain(2), MakeJob("", {}, absl::StrCat(kSgd, " microbatches { count: 4 }")),
                  {.memory_trace = true});
  EXPECT_EQ(profile.memory_traces[0].rows[0].produced_bytes, 10 * 4);
  EXPECT_EQ(ModuleAt(profile, "fc.0").total.activation_bytes, 4 * 10 * 4);
}

TEST(MemoryTrace, SuggestsTheSquareRootOfEqualLayersAsSegments) {
  const Profile profile = MustProfile(Chain(16), MakeJob("", {}, kSgd), {.memory_trace = true});
  // Four layers of a segment, with the loss in the last, and the inputs of three later ones.
  EXPECT_THAT(profile.memory_traces[0].reset_points, ElementsAre(4, 8, 12));
  EXPECT_EQ(profile.memory_traces[0].reset_bytes, (4 + 3) * 160 + 4);
}

TEST(MemoryTrace, TakesModulesAtTheDepthForLeaves) {
  const Profile profile =
      MustProfile(Chain(3), MakeJob("", {}, kSgd), {.depth = 1, .memory_trace = true});
  EXPECT_THAT(Column(profile.memory_traces[0], Pass::kForward, &MemoryTrace::Row::parameter_bytes),
              ElementsAre(3 * 440));
}

}  // namespace
}  // namespace apcc::profile
