// What the verifier, the estimator and a session make of compiled micro-batches and pipelines.
#include <random>
#include <string>
#include <vector>

#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/plan/timeline.h"
#include "ir/plan/verifier.h"
#include "runtime/plan_tensors.h"
#include "runtime/session.h"
#include "runtime/testing/allocations.h"
#include "support/status_is.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

plan::Plan PipelinedGpt(const std::string& schedule, const std::string& more = "") {
  return MustCompile(
      tiny_gpt::BuildModel({.layers = 4, .width = 8, .heads = 2, .vocabulary = 8, .sequence = 4}),
      MakeJob("pp=2,dp=2,tp=2",
              {"x=dp,_", "labels=dp,_", "*.c_fc.weight=_,tp", "*.mlp.c_proj.weight=tp,_"},
              "dims { key: 'batch' value: 12 } optimizer { kind: SGD lr: 0.1 } no_evaluation: true "
              "microbatches { count: 6 } pipeline { axis: 'pp' schedule: " +
                  schedule + " } " + more));
}

std::vector<plan::Plan> PipelinedGpts() {
  return {PipelinedGpt("GPIPE"), PipelinedGpt("ONE_F_ONE_B", "no_overlap: true"),
          PipelinedGpt("INTERLEAVED"), PipelinedGpt("ZERO_BUBBLE")};
}

TEST(LoopRuntimeTest, PassagesShortenTheTimelineAndKeepTheEstimate) {
  for (const plan::Plan& plan : PipelinedGpts()) {
    const plan::RankClasses classes = plan::RankClasses::OfStep(plan);
    EXPECT_THAT(classes.representatives, ElementsAre(0, 4));
    const std::vector<plan::RankProgram> programs = plan::ClassPrograms(plan, classes).value();
    EXPECT_LT(2 * plan::Condense(programs, classes)[0].tasks.size(),
              plan::Unroll(programs, plan::Phase::kStep)[0].tasks.size());

    const Estimate fast = MustEstimate(plan, {.contention = false});
    const Estimate plain = MustEstimate(plan, {.every_rank = true, .contention = false});
    const double tolerance = 1e-12 * plain.step_seconds;
    EXPECT_NEAR(fast.step_seconds, plain.step_seconds, tolerance);
    EXPECT_NEAR(fast.compute_seconds, plain.compute_seconds, tolerance);
    EXPECT_NEAR(fast.bubble_fraction, plain.bubble_fraction, 1e-12);
    EXPECT_EQ(fast.collectives, plain.collectives);
  }
}

enum class Mutation : uint8_t { kDropWait, kChangeLag, kFewerSlots, kSwapCalls };

// Applies it at one of the places where it can be. False if there is none.
bool Mutate(Mutation mutation, proto::Stage& stage, std::mt19937& random) {
  std::vector<proto::Wait*> waits;
  for (proto::Section& section : *stage.mutable_sections()) {
    for (proto::Instruction& instruction : *section.mutable_instructions()) {
      if (instruction.has_wait() &&
          (mutation == Mutation::kDropWait || instruction.wait().lag() > 0)) {
        waits.push_back(instruction.mutable_wait());
      }
    }
  }
  std::vector<proto::Buffer*> slotted;
  for (proto::Buffer& buffer : *stage.mutable_buffers()) {
    if (buffer.slots() > 1) slotted.push_back(&buffer);
  }
  if (mutation == Mutation::kSwapCalls) {
    const auto call = static_cast<int>(random() % (stage.schedule_size() - 1));
    stage.mutable_schedule()->SwapElements(call, call + 1);
  } else if (mutation == Mutation::kFewerSlots) {
    if (slotted.empty()) return false;
    proto::Buffer& buffer = *slotted[random() % slotted.size()];
    buffer.set_slots(buffer.slots() - 1);
  } else {
    if (waits.empty()) return false;
    proto::Wait& wait = *waits[random() % waits.size()];
    if (mutation == Mutation::kDropWait) wait.set_event(-1);
    if (mutation == Mutation::kChangeLag) wait.set_lag(wait.lag() + (random() % 2 == 0 ? 1 : -1));
  }
  return true;
}

TEST(LoopRuntimeTest, PassagesChangeNoVerdictOnMutatedPlans) {
  const std::vector<plan::Plan> plans = PipelinedGpts();
  std::mt19937 random(1);
  for (const Mutation mutation :
       {Mutation::kDropWait, Mutation::kChangeLag, Mutation::kFewerSlots, Mutation::kSwapCalls}) {
    int rejected = 0;
    for (size_t round = 0; round < 48; ++round) {
      proto::Plan message = plans[round % plans.size()].message();
      if (!Mutate(mutation, *message.mutable_stages(static_cast<int>(random() % 2)), random))
        continue;
      const plan::Plan mutated = plan::Plan::Create(message).value();
      const absl::Status status = plan::Verify(mutated);
      ASSERT_EQ(status.code(), plan::Verify(mutated, {.every_rank = true}).code()) << status;
      if (!status.ok()) ++rejected;
    }
    EXPECT_GT(rejected, 5) << static_cast<int>(mutation);
  }
}

// y = 3 (2 x) + x, with a factor in each of two stages, which both read x.
plan::Plan SevenTimes() {
  ProgramBuilder b;
  const std::string x = b.Input("x", proto::F32, {11, 2});
  const std::string doubled = b.Op("Mul", {x, b.Parameter("v", {2}, FillSource(2))});
  const std::string y =
      b.Op("Add", {b.Op("Mul", {doubled, b.Parameter("w", {2}, FillSource(3))}), x});
  b.Output(MeanSquare(b, y), "loss");
  b.Output(y, "y");
  return MustCompile(b.program(), MakeJob("pp=2,dp=2", {"x=dp,_"},
                                          "optimizer { kind: SGD lr: 1e-30 } keep_outputs: 'y' "
                                          "microbatches { count: 3 } pipeline { axis: 'pp' }"));
}

TEST(LoopRuntimeTest, TheOutsideSeesJoinedTensorsAndNothingIsAllocated) {
  const plan::Plan plan = SevenTimes();
  const std::vector<runtime::TensorSpec> inputs = runtime::InputSpecs(plan);
  ASSERT_EQ(inputs.size(), 1);
  EXPECT_THAT(inputs[0].shape, ElementsAre(11, 2));
  // The micro-batches are rows 0 to 3, 4 to 7 and 8 to 10, and rank 1 has the second half of each.
  EXPECT_THAT(runtime::InputRowsOf(plan, 1).at("x"),
              ElementsAre(apcc::Run{2, 2}, apcc::Run{6, 2}, apcc::Run{10, 1}));

  const HostTensor x = Ramp({11, 2});
  const std::string bytes = x.ToBytes();
  const runtime::TensorViews batch = {{"x", {proto::F32, {11, 2}, bytes}}};
  runtime::Session session =
      runtime::Session::Create(plan, {.threads = 1, .evaluates = true, .poison_memory = true})
          .value();
  ABSL_ASSERT_OK(session.Step(batch));
  ABSL_ASSERT_OK(session.Evaluate(batch));
  const int64_t before = runtime::AllocationCount();
  const absl::Status stepped = session.Step(batch);
  const absl::Status evaluated = session.Evaluate(batch);
  EXPECT_EQ(runtime::AllocationCount(), before);
  ABSL_ASSERT_OK(stepped);
  ABSL_ASSERT_OK(evaluated);

  std::vector<double> expected = x.floats;
  for (double& value : expected) value *= 7;
  for (const auto& y : {session.ReadTensor("y"), session.ReadEvaluated("y")}) {
    EXPECT_THAT(y.value().shape, ElementsAre(11, 2));
    EXPECT_THAT(FloatsRead(y), Pointwise(DoubleNear(0), expected));
  }
}

}  // namespace
}  // namespace apcc
