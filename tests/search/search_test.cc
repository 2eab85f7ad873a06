// The search finds what an expert would, and keeps what the user fixes.
#include "compiler/search/search.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/search/read_model.h"
#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

proto::Job OpenJob(int batch, const std::string& rest,
                   const std::vector<std::string>& shards = {}) {
  proto::Job job = MakeJob(
      "a=1", shards,
      absl::StrCat("optimizer { kind: ADAMW } dims { key: 'batch' value: ", batch, " } ", rest));
  job.clear_meshes();
  return job;
}

SearchResult MustSearch(const proto::Program& program, const proto::Job& job) {
  absl::StatusOr<SearchResult> found = Search(program, job);
  CHECK_OK(found.status());
  return *std::move(found);
}

proto::Program Gpt(int layers, int64_t width, int64_t sequence = 1024) {
  return tiny_gpt::BuildModel({.layers = layers,
                               .width = width,
                               .heads = width / 64,
                               .vocabulary = 8192,
                               .sequence = sequence});
}

const Sharding& LayoutOf(const SearchResult& found, const std::string& name) {
  const auto& tensors = found.plan.message().tensors();
  return found.plan.shardings()[std::ranges::find(tensors, name, &proto::Tensor::name)->sharding()];
}

// The nodes of `devices_per_node` that the first group along `axes` spans.
int64_t NodesAlong(const Mesh& mesh, const Axes& axes, int64_t devices_per_node) {
  const std::vector<int64_t> group = mesh.Group(mesh.ranks()[0], axes);
  return std::ranges::max(group) / devices_per_node - group[0] / devices_per_node + 1;
}

TEST(SearchTest, ASmallModelWithALargeBatchIsDataParallel) {
  const SearchResult found =
      MustSearch(Gpt(4, 512), OpenJob(1024, "cluster: 'h100:2x8' precision: BF16"));
  EXPECT_EQ(found.layout, "dp=16");
  EXPECT_THAT(found.estimate.collectives, Each(Field(&Traffic::kind, proto::ALL_REDUCE)));
}

TEST(SearchTest, TensorParallelismStaysInsideANode) {
  // The batch is too small to keep 32 devices busy.
  const SearchResult found = MustSearch(
      Gpt(8, 8192), OpenJob(16, "cluster: 'a100:4x8' network_gbps: 200 precision: BF16"));
  const Sharding& weight = LayoutOf(found, "transformer.h.0.mlp.c_fc.weight");
  const std::optional<int> axis = weight.mesh.FindAxis("tp");
  ASSERT_TRUE(axis.has_value()) << found.layout;
  const Axes tp = {weight.mesh.WholeAxis(axis.value_or(0))};
  EXPECT_TRUE(AnyOverlap(weight.SplitAxes(), tp)) << found.layout;
  EXPECT_EQ(NodesAlong(weight.mesh, tp, 8), 1) << found.layout;
}

TEST(SearchTest, OnlyAPipelineCrossesASlowNetwork) {
  const SearchResult found = MustSearch(
      Gpt(16, 4096), OpenJob(128, "cluster: 'a100:4x4' network_gbps: 50 precision: BF16"));
  EXPECT_GE(found.plan.meshes().size(), 4) << found.layout;
  for (const Mesh& stage : found.plan.meshes()) {
    EXPECT_EQ(NodesAlong(stage, stage.OtherAxes({}), 4), 1) << found.layout;
  }
}

TEST(SearchTest, ATableThatExceedsADeviceIsSplit) {
  ProgramBuilder b;
  // 102 GB.
  const std::string table = b.Parameter("table", {200'000'000, 128}, NormalSource(1));
  const std::string rows = b.Op("Gather", {table, b.Input("items", proto::I64, {"batch", 8})});
  const std::string dense =
      Linear(b, "bottom", b.Input("features", proto::F32, {"batch", 64}), 64, 1024);
  std::string x =
      b.Op("Concat", {b.Op("Reshape", {rows, b.Ints({-1, 1024})}), dense}, {{"axis", 1}});
  x = b.Op("Relu", {Linear(b, "top", x, 2048, 2048)});
  b.Output(MeanSquare(b, Linear(b, "head", x, 2048, 1)), "loss");

  const SearchResult found = MustSearch(b.program(), OpenJob(262144, "cluster: 'h100:1x8'"));
  EXPECT_TRUE(found.estimate.fits);
  EXPECT_EQ(GroupSize(LayoutOf(found, "table").SplitAxes()), 8);
  // A rank does an eighth of the dense layers' work.
  int64_t products = 0;
  for (const plan::Instruction& each : StepOf(MustSpecialize(found.plan, 0))) {
    if (!std::holds_alternative<plan::MatMul>(each.operation)) continue;
    products += ElementCount(each.outputs[0].shape) * each.inputs[0].shape.back();
  }
  EXPECT_LT(2 * static_cast<double>(products), found.plan.message().model_flops() / 7.5);
}

TEST(SearchTest, RepeatedLayersAreSolvedOnce) {
  const absl::StatusOr<search::Model> few = search::ReadSearchModel(Gpt(4, 256), OpenJob(8, ""));
  const absl::StatusOr<search::Model> many = search::ReadSearchModel(Gpt(40, 256), OpenJob(8, ""));
  ASSERT_TRUE(few.ok() && many.ok());
  EXPECT_EQ(many->ops.size(), few->ops.size());
  double parameters = 0;
  for (int n = 0; n < std::ssize(many->ops); ++n) {
    if (many->ops[n].kind == search::Op::Kind::kParameter)
      parameters += many->ops[n].count * many->Elements(n);
  }
  EXPECT_EQ(parameters, 40 * (12 * 256 * 256 + 13 * 256) + (8192 + 1024 + 2) * 256);
}

TEST(SearchTest, TheJobIsShortAndGivesTheSamePlanEveryTime) {
  const proto::Program program = Gpt(12, 4096);
  const proto::Job job = OpenJob(2, "cluster: 'a100:1x8' precision: BF16");
  const SearchResult found = MustSearch(program, job);
  const proto::Job& written = found.plan.message().job();
  EXPECT_THAT(written.shard(),
              Contains(::testing::Property(&proto::ValueAnnotation::pattern, "*.c_fc.weight")));
  EXPECT_LT(written.shard_size(), 12);
  EXPECT_EQ(MustCompile(program, written).message().DebugString(),
            found.plan.message().DebugString());
  EXPECT_EQ(MustSearch(program, job).estimate, found.estimate);
  EXPECT_FALSE(found.alternatives.empty());
}

TEST(SearchTest, SettingsThatAreGivenStayEvenAtTheirDefaults) {
  const proto::Program program = Gpt(4, 1024);
  const std::string cluster = "cluster: 'a100:1x4' memory_bytes: 2000000000 ";
  const proto::Job free = MustSearch(program, OpenJob(32, cluster)).plan.message().job();
  ASSERT_TRUE(free.microbatches().count() > 1 || free.recompute() != proto::RECOMPUTE_NONE);

  const SearchResult found = MustSearch(
      program,
      OpenJob(32,
              cluster + "zero { stage: 0 } recompute: RECOMPUTE_NONE microbatches { count: 1 }"));
  const proto::Job& kept = found.plan.message().job();
  EXPECT_EQ(kept.zero().stage(), 0);
  EXPECT_EQ(kept.recompute(), proto::RECOMPUTE_NONE);
  EXPECT_EQ(kept.microbatches().count(), 1);
  EXPECT_FALSE(found.estimate.fits);
}

TEST(SearchTest, AGivenMeshAndItsAnnotationsStay) {
  proto::Job job = OpenJob(64, "cluster: 'h100:2x8'", {"*.c_fc.weight=rows,_", "labels=_,_"});
  *job.mutable_meshes() = MakeJob("rows=2,other=4", {}).meshes();
  const SearchResult found = MustSearch(Gpt(3, 512), job);
  EXPECT_THAT(found.estimate.mesh, ElementsAre(Mesh::Axis{"rows", 2}, Mesh::Axis{"other", 4}));
  const Sharding& weight = LayoutOf(found, "transformer.h.1.mlp.c_fc.weight");
  EXPECT_THAT(weight.dims[0].axes(), Contains(weight.mesh.WholeAxis(0)));
  EXPECT_TRUE(weight.dims[1].IsWhole());
  EXPECT_THAT(LayoutOf(found, "labels").SplitAxes(), IsEmpty());
}

TEST(SearchTest, AxesThatAreOnlyNamedGetASize) {
  const SearchResult found = MustSearch(
      Gpt(4, 512), OpenJob(64, "cluster: 'h100:1x8' pipeline { axis: 'stages' schedule: GPIPE }",
                           {"*.c_fc.weight=_,wide"}));
  for (const char* name : {"stages", "wide"}) {
    EXPECT_THAT(found.estimate.mesh,
                Contains(::testing::AllOf(Field(&Mesh::Axis::name, name),
                                          Field(&Mesh::Axis::size, ::testing::Gt(1)))));
  }
  EXPECT_EQ(found.plan.message().job().pipeline().schedule(), proto::Pipeline::GPIPE);
}

TEST(SearchTest, WhatDoesNotFitIsToldHowManyDevicesWould) {
  ProgramBuilder b;
  b.Output(MeanSquare(b, Linear(b, "fc", b.Input("x", proto::F32, {"batch", 4200}), 4200, 4200)),
           "loss");
  // Adam's state is 16 bytes a parameter, which 4.5 such devices hold.
  const std::string memory = absl::StrCat(" memory_bytes: ", 4200 * 4200 * 16 * 2 / 9);
  const SearchResult found = MustSearch(b.program(), OpenJob(4, "cluster: 'cpu:1x2'" + memory));
  EXPECT_FALSE(found.estimate.fits);
  EXPECT_NEAR(found.estimate.peak_memory_bytes, 4200 * 4200 * 8, 4200 * 4200 * 0.1);
  EXPECT_EQ(found.least_devices, 5);

  proto::Job job = OpenJob(4, "cluster: 'cpu:1x8'" + memory);
  *job.mutable_meshes() = MakeJob("a=2", {}).meshes();
  EXPECT_EQ(MustSearch(b.program(), job).least_devices, 5);
}

TEST(SearchTest, WithNoTimeTheBestForecastIsCompiled) {
  const SearchResult found =
      MustSearch(Gpt(2, 256), OpenJob(64, "cluster: 'h100:1x8' search { seconds: 1e-9 }"));
  EXPECT_TRUE(found.ran_out_of_time);
  EXPECT_THAT(found.estimate.mesh, ElementsAre(Mesh::Axis{"dp", 8}));
  EXPECT_FALSE(found.plan.message().job().has_search());
}

TEST(SearchTest, AGivenStageAsksForAPipeline) {
  proto::Job job = OpenJob(64, "cluster: 'h100:1x4' modules { pattern: '*.h.3' stage: 1 }");
  EXPECT_GT(MustSearch(Gpt(4, 256), job).plan.meshes().size(), 1);
  *job.mutable_meshes() = MakeJob("a=2,b=2", {}).meshes();
  EXPECT_THAT(MustSearch(Gpt(4, 256), job).layout, HasSubstr("stages along"));
}

TEST(SearchTest, GivenZeroAndSequenceParallelismGetSomethingToSplit) {
  // Left alone, the first would be tensor parallel only, and the second data parallel only.
  const SearchResult zero =
      MustSearch(Gpt(2, 4096), OpenJob(2, "cluster: 'h100:1x2' zero { stage: 3 }"));
  EXPECT_THAT(LayoutOf(zero, "transformer.h.0.ln_1.weight").SplitAxes(), ::testing::SizeIs(1));
  const SearchResult sequence =
      MustSearch(Gpt(2, 256), OpenJob(512, "cluster: 'h100:1x2' sequence_parallel: 'tp'"));
  EXPECT_THAT(sequence.estimate.collectives,
              Contains(Field(&Traffic::kind, proto::REDUCE_SCATTER)));
}

TEST(SearchTest, APartOfAnAxisNeedsAMesh) {
  const proto::Job job = OpenJob(8, "cluster: 'h100:1x8'", {"*.c_fc.weight=tp(2@2),_"});
  EXPECT_THAT(Search(Gpt(2, 256), job).status(),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("give a --mesh")));
}

TEST(SearchTest, BadInputFailsAsInACompilation) {
  EXPECT_THAT(Search(Gpt(2, 256), OpenJob(8, "cluster: 'h100:1x8'", {"nothing=dp"})).status(),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("'nothing'")));
  EXPECT_THAT(Compile(Gpt(2, 256), OpenJob(8, "search {}")).status(),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("search")));
}

}  // namespace
}  // namespace apcc
