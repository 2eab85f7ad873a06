// A rank's program says all that an executor needs.
#include <set>

#include "examples/executor/executor.h"
#include "examples/executor/two_mesh_mlp.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/api/support.h"

namespace apcc::api {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

std::vector<Instruction> InstructionsOf(const Plan& plan) {
  std::vector<Instruction> all;
  for (const Section& section : Must(plan.ProgramOf(0)).sections) {
    all.insert(all.end(), section.instructions.begin(), section.instructions.end());
  }
  return all;
}

void ExpectOraclesLosses(const Model& model, const Job& job,
                         const std::map<std::string, Tensor>& batch) {
  executor::Executor executor(Must(Compile(model, job)));
  ASSERT_EQ(executor.StartUp(), absl::OkStatus());
  std::vector<double> losses(5);
  for (double& loss : losses) loss = Must(executor.Step(batch));
  EXPECT_THAT(losses, Pointwise(DoubleNear(1e-5), OracleLosses(model, job, std::vector(5, batch))));
  EXPECT_LT(losses.back(), 0.9 * losses.front());
}

TEST(RankProgramTest, TheExampleExecutorTrainsTheTwoMeshMlp) {
  ExpectOraclesLosses(Must(executor::TwoMeshMlp()), Must(executor::TwoMeshJob()),
                      executor::TwoMeshBatch());
}

TEST(RankProgramTest, TheExampleExecutorRunsAPipelineWithZeroAndUnevenShards) {
  const Batch batch(11, 0);
  ExpectOraclesLosses(Mlp(),
                      JobOf({{"--dim", "batch=11"},
                             {"--mesh", "pp=2,dp=2,tp=3"},
                             {"--pipeline", "pp"},
                             {"--microbatches", "3"},
                             {"--shard", "x=dp,_"},
                             {"--shard", "up.weight=_,tp"},
                             {"--zero", "3"},
                             {"--optimizer", "momentum"},
                             {"--lr", "0.2"},
                             {"--no-fusion", ""}}),
                      {{"x", batch.x}, {"y", batch.y}});
}

TEST(RankProgramTest, WithoutFusionEachOpHasItsOwnInstructionAndId) {
  Job job = JobOf({{"--dim", "batch=8"}});
  const size_t fused = InstructionsOf(Must(Compile(Mlp(), job))).size();
  job.DisableFusion();
  std::vector<std::string> ids;
  for (const Instruction& each : InstructionsOf(Must(Compile(Mlp(), job)))) {
    ids.push_back(each.id);
    const auto* kernel = std::get_if<op::Fused>(&each.operation);
    if (kernel == nullptr) continue;
    EXPECT_LE(std::ranges::count_if(kernel->nodes,
                                    [](const auto& node) { return !node.arguments.empty(); }),
              1);
  }
  EXPECT_GT(ids.size(), fused);
  ids.resize(4);
  EXPECT_THAT(ids, ::testing::ElementsAre("up", "activation", "down", "prediction"));
}

TEST(RankProgramTest, ChosenCompositesAreDecomposed) {
  ModelBuilder b;
  const std::string x = b.Input("x", kF32, {2, 8, 16});
  const std::string scores = b.Op(
      "MatMul", {x, b.Op("Transpose", {b.Input("k", kF32, {2, 8, 16})}, {{"perm", {0, 2, 1}}})});
  b.Output(b.Op("MatMul", {b.Op("Softmax", {scores}), b.Input("v", kF32, {2, 8, 16})}), "attended");
  const std::string experts = b.Op("Gather", {b.Parameter("experts", kF32, {4, 16, 16}, Normal{}),
                                              b.Input("choices", kI64, {6})});
  b.Output(b.Op("MatMul", {b.Input("tokens", kF32, {6, 1, 16}), experts}), "routed");
  auto composites = [&](const Flags& flags) {
    std::set<std::string> found;
    for (const Instruction& each : InstructionsOf(Must(Compile(Must(b.Build()), JobOf(flags))))) {
      if (std::holds_alternative<op::Attention>(each.operation)) found.insert("attention");
      if (const auto* lookup = std::get_if<op::Lookup>(&each.operation)) found.insert(lookup->kind);
    }
    return found;
  };
  EXPECT_THAT(composites({}), ::testing::ElementsAre("attention", "routed_matmul"));
  EXPECT_THAT(composites({{"--decompose", "attention"}}), ::testing::ElementsAre("routed_matmul"));
  EXPECT_THAT(composites({{"--decompose", "routed_matmul"}}),
              ::testing::ElementsAre("attention", "gather"));
}

}  // namespace
}  // namespace apcc::api
