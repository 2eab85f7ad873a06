// Where a pipeline's ops and states end up, and what passes between its stages.
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/compile.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"
#include "tests/integration/recompute_models.h"

namespace apcc {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr int64_t kRows = 4;

proto::Job Pipelined(std::string_view mesh, std::string_view rest = "",
                     const std::vector<std::string>& shards = {}) {
  proto::Job job =
      MakeJob(mesh, shards, absl::StrCat("optimizer { kind: MOMENTUM lr: 0.01 }", rest));
  job.mutable_pipeline()->set_axis("pp");
  return job;
}

std::string Layer(ProgramBuilder& b, int number, const std::string& x, int64_t inputs,
                  int64_t outputs) {
  const auto scope = b.Module(absl::StrCat("l", number));
  return b.Op("Tanh",
              {b.Op("MatMul", {x, b.Parameter("w", {inputs, outputs}, NormalSource(0.3))})});
}

// Layer `lN` has the weight `lN.w`.
proto::Program Chain(const std::vector<int64_t>& widths, int64_t rows = kRows) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {rows, widths[0]});
  for (int i = 0; i + 1 < std::ssize(widths); ++i) x = Layer(b, i, x, widths[i], widths[i + 1]);
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

// The meshes that hold a tensor of this name.
std::vector<std::string> MeshesOf(const plan::Plan& plan, std::string_view name) {
  std::vector<std::string> names;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.name() == name) names.push_back(plan.shardings()[tensor.sharding()].mesh.name());
  }
  return names;
}

// For each stage, how many layers of a chain it has.
std::vector<int> LayerCounts(const plan::Plan& plan) {
  std::vector<int> counts(plan.meshes().size());
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.role() == proto::Tensor::PARAMETER) {
      ++counts[plan.message().shardings(tensor.sharding()).mesh()];
    }
  }
  return counts;
}

// The peer and the number of elements of each message that the rank receives in a step.
std::multiset<std::pair<int64_t, int64_t>> Received(const plan::Plan& plan, int64_t rank) {
  std::multiset<std::pair<int64_t, int64_t>> messages;
  for (const auto& each : Collectives(StepOf(MustSpecialize(plan, rank)), proto::SEND_RECV)) {
    for (const auto& move : std::get<plan::Collective>(each.operation).moves) {
      for (const Message& message : move.receives) messages.emplace(message.peer, message.count);
    }
  }
  return messages;
}

std::string ErrorOf(const proto::Program& program, const proto::Job& job) {
  const absl::Status status = Compile(program, job).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

constexpr std::string_view kOneLayerEach = R"pb(
  modules { pattern: "l0" stage: 0 }
  modules { pattern: "l1" stage: 1 }
  modules { pattern: "l2" stage: 2 }
)pb";

TEST(StagesTest, ASkipGoesStraightToItsStage) {
  ProgramBuilder b;
  const std::string first = Layer(b, 0, b.Input("x", proto::F32, {kRows, 3}), 3, 5);
  const std::string last = Layer(b, 2, Layer(b, 1, first, 5, 7), 7, 5);
  b.Output(MeanSquare(b, b.Op("Add", {first, last})), "loss");
  const proto::Job job = Pipelined("pp=3", kOneLayerEach);
  const plan::Plan plan = MustCompile(b.program(), job);
  EXPECT_THAT(Received(plan, 2), ElementsAre(Pair(0, kRows * 5), Pair(1, kRows * 7)));
  EXPECT_THAT(Received(plan, 1), ElementsAre(Pair(0, kRows * 5), Pair(2, kRows * 7)));
  EXPECT_THAT(Received(plan, 0), ElementsAre(Pair(1, kRows * 5), Pair(2, kRows * 5)));
  ExpectMatchesOracle(b.program(), job);
}

TEST(StagesTest, MasksAndTablesAreNotSent) {
  ProgramBuilder b;
  const std::string keep = b.Op("Greater", {b.Input("mask", proto::F32, {kRows, 6}), b.Scalar(0)});
  const std::string table = b.Op("Cos", {b.Parameter("angles", {6}, NormalSource(1))});
  std::string x = b.Input("x", proto::F32, {kRows, 6});
  for (int i = 0; i < 3; ++i) x = Layer(b, i, b.Op("Where", {keep, x, table}), 6, 6);
  b.Output(MeanSquare(b, x), "loss");
  proto::Program program = b.program();
  program.mutable_parameters(0)->set_buffer(true);
  const proto::Job job = Pipelined("pp=3", "microbatches { count: 2 }");
  const plan::Plan plan = MustCompile(program, job);
  EXPECT_THAT(Received(plan, 2), ElementsAre(Pair(1, 2 * 6), Pair(1, 2 * 6)));
  EXPECT_THAT(MeshesOf(plan, "mask"), Contains("stage1"));
  EXPECT_THAT(MeshesOf(plan, "angles"), Contains("stage1"));
  ExpectMatchesOracle(program, job);
}

TEST(StagesTest, APenaltyIsSummedWhereItsWeightsAre) {
  ProgramBuilder b;
  const std::string first = b.Parameter("first", {6, 6}, NormalSource(0.3));
  const std::string x = b.Op("MatMul", {b.Input("x", proto::F32, {kRows, 6}), first});
  b.Output(b.Op("Add", {MeanSquare(b, Layer(b, 1, x, 6, 6)), MeanSquare(b, first)}), "loss");
  EXPECT_THAT(Received(MustCompile(b.program(), Pipelined("pp=2")), 1),
              ElementsAre(Pair(0, 1), Pair(0, kRows * 6)));
  ExpectMatchesOracle(b.program(), Pipelined("pp=2"));
}

TEST(StagesTest, EqualLayersGiveEqualStages) {
  const proto::Program program = Chain(std::vector<int64_t>(17, 256), 256);
  EXPECT_THAT(LayerCounts(MustCompile(program, Pipelined("pp=4"))), ElementsAre(4, 4, 4, 4));
  EXPECT_THAT(
      LayerCounts(MustCompile(program, Pipelined("pp=4", "pipeline { virtual_stages: 2 }"))),
      ElementsAre(2, 2, 2, 2, 2, 2, 2, 2));
}

TEST(StagesTest, AHeavyHeadMovesTheCut) {
  std::vector<int64_t> widths(9, 512);
  // The head is five layers' work, so the total is twelve.
  widths.back() = 5 * 512;
  EXPECT_THAT(LayerCounts(MustCompile(Chain(widths, 512), Pipelined("pp=2"))), ElementsAre(6, 2));
}

TEST(StagesTest, TightMemoryMovesTheCut) {
  // Activations outweigh all else, and the first stage holds four micro-batches for the last's one.
  const proto::Program program = Chain(std::vector<int64_t>(49, 32), 8 * 1024);
  proto::Job job = Pipelined("pp=4", "microbatches { count: 8 } no_evaluation: true");
  const plan::Plan free = MustCompile(program, job);
  EXPECT_THAT(LayerCounts(free), ElementsAre(12, 12, 12, 12));
  const int64_t peak = MustEstimate(free).peak_memory_bytes;
  // The first is closer than any estimate can tell.
  for (const int64_t limit : {peak - 1, peak * 9 / 10, peak * 8 / 10, peak * 7 / 10}) {
    job.set_memory_bytes(limit);
    const plan::Plan tight = MustCompile(program, job);
    EXPECT_LT(LayerCounts(tight).front(), 12) << limit;
    EXPECT_TRUE(MustEstimate(tight).fits) << limit;
  }
}

TEST(StagesTest, NoPlacementByHandIsFaster) {
  const proto::Program program = Chain({256, 1024, 256, 512, 512, 256, 2048, 256}, 8 * 512);
  const std::string settings = "microbatches { count: 8 } no_evaluation: true ";
  const double chosen =
      MustEstimate(MustCompile(program, Pipelined("pp=2", settings))).step_seconds;
  for (int cut = 1; cut < 7; ++cut) {
    const proto::Job job =
        Pipelined("pp=2", absl::StrCat(settings, "modules { pattern: 'l", cut - 1,
                                       "' stage: 0 } modules { pattern: 'l", cut, "' stage: 1 }"));
    const plan::Plan plan = MustCompile(program, job);
    EXPECT_THAT(LayerCounts(plan), ElementsAre(cut, 7 - cut));
    EXPECT_LE(chosen, MustEstimate(plan).step_seconds) << cut;
  }
}

TEST(StagesTest, TheRestIsBalancedAroundAPlacedModule) {
  const proto::Job job = Pipelined("pp=3", "modules { pattern: 'l1' stage: 1 }");
  EXPECT_THAT(LayerCounts(MustCompile(Chain(std::vector<int64_t>(10, 256), 256), job)),
              ElementsAre(1, 4, 4));
}

TEST(StagesTest, ParallelBranchesMayBePlacedInAnyOrder) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {kRows, 4});
  const std::string late = Layer(b, 1, x, 4, 4);
  const std::string early = Layer(b, 0, x, 4, 4);
  b.Output(MeanSquare(b, Layer(b, 2, b.Op("Add", {late, early}), 4, 4)), "loss");
  const proto::Job job =
      Pipelined("pp=3", absl::StrCat(kOneLayerEach, "microbatches { count: 2 }"));
  const plan::Plan plan = MustCompile(b.program(), job);
  EXPECT_THAT(MeshesOf(plan, "l0.w"), ElementsAre("stage0"));
  EXPECT_THAT(MeshesOf(plan, "l1.w"), ElementsAre("stage1"));
  ExpectMatchesOracle(b.program(), job);
}

TEST(StagesTest, TheAxisMayBeAnywhereAndKeepsItsName) {
  const proto::Program program = Transformer({.layers = 2, .batch = 4});
  const proto::Job job =
      Pipelined("dp=2,pp=2,tp=2", "microbatches { count: 2 }", {"x=dp,_,_", "*.in_*.weight=_,tp"});
  const Estimate estimate = MustEstimate(MustCompile(program, job));
  EXPECT_THAT(estimate.mesh,
              ElementsAre(Mesh::Axis{"dp", 2}, Mesh::Axis{"pp", 2}, Mesh::Axis{"tp", 2}));
  std::set<std::string> axes;
  for (const Traffic& traffic : estimate.collectives) {
    axes.insert(traffic.axes.begin(), traffic.axes.end());
  }
  EXPECT_THAT(axes, ElementsAre("dp", "pp", "tp"));
  ExpectMatchesOracle(program, job);
}

TEST(StagesTest, AnAxisOfSizeOneDoesNothing) {
  const proto::Job job = Pipelined("pp=1,dp=2", "pipeline { virtual_stages: 2 }", {"x=dp,pp"});
  EXPECT_THAT(LayerCounts(MustCompile(Chain({4, 4, 4}), job)), ElementsAre(2));
}

TEST(StagesTest, EvaluationGivesOtherOutputsFromTheSameStages) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {kRows, 8});
  for (int i = 0; i < 4; ++i) x = Layer(b, i, x, 8, 8);
  b.Output(MeanSquare(b, x), "loss");
  // Alone, this would draw the cut towards itself.
  for (int i = 4; i < 10; ++i) x = Layer(b, i, x, 8, 8);
  b.Output(x, "features");
  const plan::Plan plan = MustCompile(b.program(), Pipelined("pp=2"));
  EXPECT_THAT(MeshesOf(plan, "l2.w"), ElementsAre("stage1"));
  std::vector<std::string> names;
  for (const proto::Tensor& tensor : plan.message().evaluation().tensors()) {
    names.push_back(tensor.name());
  }
  EXPECT_THAT(names, Contains("features"));
}

proto::Job OnTwoMeshes(std::string_view rest) {
  return MakeJob("", {"x=dp,_", "l1.w=_,tp", "l2.w=tp,_"},
                 absl::StrCat(R"pb(
                                meshes {
                                  name: "A"
                                  axes { name: "dp" size: 3 }
                                }
                                meshes {
                                  name: "B"
                                  axes { name: "dp" size: 2 }
                                  axes { name: "tp" size: 2 }
                                  first_rank: 3
                                }
                                optimizer { kind: MOMENTUM lr: 0.01 }
                              )pb",
                              rest));
}

TEST(StagesTest, ModulesGoOnMeshesOfDifferentShapes) {
  const proto::Program program = Chain({5, 8, 6, 7}, 12);
  for (const std::string_view microbatches : {"", "microbatches { count: 2 }"}) {
    const proto::Job job = OnTwoMeshes(absl::StrCat(
        "modules { pattern: 'l*' mesh: 'A' } modules { pattern: 'l2' mesh: 'B' }", microbatches));
    const plan::Plan plan = MustCompile(program, job);
    EXPECT_THAT(LayerCounts(plan), ElementsAre(2, 1));
    // Half of the rows, and half of the features that `l2.w` sums over.
    int64_t elements = 0;
    for (const auto [peer, count] : Received(plan, 3)) elements += peer < 3 ? count : 0;
    EXPECT_EQ(elements, 6 * 3);
    ExpectMatchesOracle(program, job);
  }
}

TEST(StagesTest, AnInputEntersOnTheMeshThatReadsIt) {
  const plan::Plan plan = MustCompile(Chain({5, 8, 6, 7}, 12), OnTwoMeshes(R"pb(
                                        modules { pattern: "l0" mesh: "B" }
                                        modules { pattern: "l2" mesh: "A" }
                                        microbatches { count: 2 }
                                      )pb"));
  EXPECT_THAT(MeshesOf(plan, "x"), ElementsAre("B"));
  EXPECT_THAT(LayerCounts(plan), ElementsAre(2, 1));
}

TEST(StagesTest, AMeshThatIsVisitedTwiceIsTwoStages) {
  const proto::Program program = Chain({5, 8, 6, 7}, 12);
  const proto::Job job = OnTwoMeshes(R"pb(
    modules { pattern: "l*" mesh: "B" }
    modules { pattern: "l1" mesh: "A" }
    microbatches { count: 3 }
  )pb");
  const plan::Plan plan = MustCompile(program, job);
  std::vector<std::string> names;
  for (const Mesh& mesh : plan.meshes()) names.push_back(mesh.name());
  EXPECT_THAT(names, ElementsAre("B", "A", "B.2"));
  EXPECT_THAT(MeshesOf(plan, "l2.w"), ElementsAre("B.2"));
  ExpectMatchesOracle(program, job);
}

TEST(StagesTest, BadPlacesAreRefused) {
  const proto::Program program = Chain({4, 4, 4, 4});
  auto error = [&](std::string_view mesh, std::string_view rest) {
    return ErrorOf(program, Pipelined(mesh, rest));
  };
  EXPECT_THAT(error("pp=4", ""), AllOf(HasSubstr("4 stages"), HasSubstr("only 3 layers")));
  EXPECT_THAT(error("dp=2", ""), HasSubstr("the axis 'pp', which the mesh does not have"));
  EXPECT_THAT(error("pp=2", "shard { pattern: 'x' spec: 'pp,_' }"), HasSubstr("splits no tensor"));
  EXPECT_THAT(error("pp=2", "zero { axes: 'pp' }"), HasSubstr("splits no tensor"));
  EXPECT_THAT(error("pp=2", "modules { pattern: 'l1' stage: 2 }"), HasSubstr("stages 0 to 1"));
  EXPECT_THAT(error("pp=2", "modules { pattern: 'l1' mesh: 'mesh' }"), HasSubstr("a `stage`"));
  EXPECT_THAT(error("pp=2", "modules { pattern: 'l7' stage: 1 }"), HasSubstr("matches no module"));
  EXPECT_THAT(error("pp=2", "modules { pattern: 'l*' stage: 0 }"), HasSubstr("without a layer"));
  EXPECT_THAT(
      error("pp=2", "modules { pattern: 'l0' stage: 1 } modules { pattern: 'l2' stage: 0 }"),
      HasSubstr("'l2' is placed in stage 0, but it needs a result of 'l0' in stage 1"));
  EXPECT_THAT(ErrorOf(program, OnTwoMeshes("modules { pattern: 'l1' mesh: 'C' }")),
              HasSubstr("the mesh 'C', which the job does not have"));
}

}  // namespace
}  // namespace apcc
