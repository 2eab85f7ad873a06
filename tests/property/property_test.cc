// Whatever the annotations, a plan computes what the one-device program computes.
// APCC_SEEDS=FIRST:END runs other seeds than the usual few hundred.
#include <set>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "compiler/check/plan_run.h"
#include "compiler/check/referee.h"
#include "compiler/compile.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "ir/plan/verifier.h"
#include "tests/integration/harness.h"
#include "tests/property/random_case.h"

namespace apcc {
namespace {

auto Seeds() {
  // Over the doubles, a program takes ten times as long.
  const bool on_cpu = TestCheckOptions().session.backend == runtime::BackendKind::kCpu;
  return ::testing::ValuesIn(TestSeeds(on_cpu ? 400 : 60));
}

// A program may mix its examples, or be too short for its stages.
bool IsRightlyRefused(const RandomCase& test, const absl::Status& status) {
  const auto says = [&](const char* text) { return absl::StrContains(status.message(), text); };
  return absl::IsInvalidArgument(status) &&
         ((test.may_couple_examples && says("use --microbatches 1")) ||
          says("to share among them") || says("stages without a layer"));
}

absl::Status Examine(const RandomCase& test) {
  const absl::StatusOr<plan::Plan> compiled = Compile(test.program, test.job);
  if (IsRightlyRefused(test, compiled.status())) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, compiled);
  CheckOptions options = TestCheckOptions();
  // On a GPU, the second step is the first that replays a graph.
  options.steps = 2;
  ABSL_ASSIGN_OR_RETURN(const CheckReport report, CheckPlan(test.program, test.job, plan, options));
  // Only in 16 bits may the check put a difference down to rounding.
  if (test.job.precision() == proto::ELEMENT_TYPE_UNSPECIFIED || !report.difference ||
      !report.difference->rounding) {
    ABSL_RETURN_IF_ERROR(report.status());
  }
  // Visiting one rank of each class must lose nothing.
  ABSL_RETURN_IF_ERROR(plan::Verify(plan, {.every_rank = true}));
  const Estimate by_class = MustEstimate(plan, {.contention = false});
  const Estimate by_rank = MustEstimate(plan, {.every_rank = true, .contention = false});
  if (std::abs(by_class.step_seconds - by_rank.step_seconds) <= 1e-12 * by_rank.step_seconds &&
      by_class.peak_memory_bytes == by_rank.peak_memory_bytes &&
      by_class.collectives == by_rank.collectives) {
    return absl::OkStatus();
  }
  return absl::InternalError("the estimate changes when every rank is visited");
}

// One line, which `apcc check` reads as a file.
std::string Text(const google::protobuf::Message& message) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  CHECK(printer.PrintToString(message, &text));
  return text;
}

class RandomProgramTest : public ::testing::TestWithParam<uint32_t> {};

TEST_P(RandomProgramTest, MatchesTheOracle) {
  Recipe recipe = RandomRecipe(GetParam());
  const absl::Status status = Examine(MakeCase(recipe));
  if (status.ok()) return;
  recipe = Shrink(recipe, [&](Recipe& r) { return Examine(MakeCase(r)).code() == status.code(); });
  const RandomCase small = MakeCase(recipe);
  FAIL() << status << "\nShrunk: " << Examine(small) << "\nProgram: " << Text(small.program)
         << "\nJob: " << Text(small.job);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomProgramTest, Seeds(), ::testing::PrintToStringParamName());

TEST(ShrunkCaseTest, AZeroAxisMayBelongToAMeshThatHoldsNothing) {
  ProgramBuilder b;
  b.Output(MeanSquare(b, Linear(b, "layer", b.Input("x", proto::F32, {4, 2}), 2, 2)));
  const proto::Job job = MakeJob("a=2", {}, R"(
      meshes { name: "second" axes { name: "c" size: 3 } first_rank: 2 }
      shard { pattern: "x" spec: "_,_" mesh: "second" }
      shard { pattern: "layer.weight" spec: "_,_" mesh: "second" }
      shard { pattern: "layer.bias" spec: "_" mesh: "second" }
      zero { stage: 3 axes: "a" })");
  EXPECT_EQ(Examine({b.program(), job}), absl::OkStatus());
}

TEST(ShrunkCaseTest, SixteenBitsMayExistOnlyInsideAKernel) {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {8, 8});
  const std::string half = b.Op("Cast", {x}, {{"to", 16}});
  b.Output(b.Op("Sin", {b.Op("Cast", {half}, {{"to", 1}})}));
  const plan::Plan plan = MustCompile(b.program(), {});
  EXPECT_EQ(EpsilonOf(plan), Epsilon(proto::BF16));
}

TEST(RandomCaseTest, ReachesEveryKindOfInstructionAndCollective) {
  std::set<size_t> operations;
  std::set<int> collectives;
  std::set<int> windows;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Recipe recipe = RandomRecipe(seed);
    const RandomCase test = MakeCase(recipe);
    const absl::StatusOr<plan::Plan> plan = Compile(test.program, test.job);
    if (IsRightlyRefused(test, plan.status())) continue;
    const plan::RankProgram program = MustSpecialize(plan.value(), 0);
    std::vector<plan::Instruction> instructions = StepOf(program);
    instructions.insert(instructions.end(), program.startup.begin(), program.startup.end());
    for (const plan::Instruction& instruction : instructions) {
      operations.insert(instruction.operation.index());
      if (const auto* op = std::get_if<plan::Collective>(&instruction.operation)) {
        collectives.insert(op->kind);
      }
      if (const auto* op = std::get_if<plan::Window>(&instruction.operation))
        windows.insert(op->kind);
    }
  }
  // The oracle cannot run a custom op, so tests/api covers those.
  EXPECT_EQ(operations.size(), std::variant_size_v<plan::Operation> - 1);
  EXPECT_EQ(collectives.size(), proto::CollectiveKind_MAX);
  EXPECT_EQ(windows.size(), proto::WindowKind_MAX);
}

TEST(RandomCaseTest, MostCasesWithMicrobatchesOrStagesCompile) {
  int drawn = 0;
  int compiled = 0;
  std::set<std::pair<int, bool>> pipelined;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    Recipe recipe = RandomRecipe(seed);
    const RandomCase test = MakeCase(recipe);
    if (!test.job.has_microbatches()) continue;
    ++drawn;
    const absl::StatusOr<plan::Plan> plan = Compile(test.program, test.job);
    if (!plan.ok()) continue;
    ++compiled;
    const proto::Pipeline& pipeline = test.job.pipeline();
    if (plan->message().stages_size() > 1 && !pipeline.axis().empty()) {
      pipelined.emplace(pipeline.schedule(), pipeline.virtual_stages() > 1);
    }
  }
  RecordProperty("drawn", drawn);
  RecordProperty("compiled", compiled);
  EXPECT_GT(drawn, 180);
  EXPECT_GT(compiled, 0.75 * drawn);
  // Four schedules and a table, with virtual stages and, but for the interleaved one, without.
  EXPECT_EQ(pipelined.size(), 9);
}

TEST(RandomCaseTest, AFailureShrinksToASmallProgram) {
  auto has_softmax = [](Recipe& recipe) {
    return std::ranges::any_of(MakeCase(recipe).program.nodes(),
                               [](const proto::Node& node) { return node.op() == "LogSoftmax"; });
  };
  uint32_t seed = 0;
  Recipe recipe;
  do {
    recipe = RandomRecipe(seed++);
  } while (recipe.steps.size() < 8 || !has_softmax(recipe));
  recipe = Shrink(recipe, has_softmax);
  ASSERT_TRUE(has_softmax(recipe));
  const RandomCase small = MakeCase(recipe);
  // The first product, the softmax, and seven nodes for the loss.
  EXPECT_EQ(small.program.nodes_size(), 9);
  EXPECT_EQ(small.job.shard_size(), 0);
  EXPECT_EQ(small.job.meshes_size(), 1);
}

}  // namespace
}  // namespace apcc
