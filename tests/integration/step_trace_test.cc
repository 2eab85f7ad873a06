// A condensed simulation, expanded, must be the one that visits every instruction on every rank.
#include "compiler/estimate/step_trace.h"

#include "examples/tiny_gpt/model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

class StepTraceTest : public testing::Test {
 protected:
  // Uneven along dp, so that a stage has several classes.
  const plan::Plan plan_ = MustCompile(
      tiny_gpt::BuildModel({.layers = 2, .width = 16, .heads = 2, .sequence = 8}),
      MakeJob("pp=2,dp=2,tp=2",
              {"x=dp,_", "labels=dp,_", "*.c_attn.weight=_,tp", "*.c_fc.weight=_,tp",
               "*.c_proj.weight=tp,_"},
              R"(dims { key: "batch" value: 12 } optimizer { kind: ADAMW } cluster: "h100:1x8"
                 microbatches { count: 4 } pipeline { axis: "pp" })"));
  const Cluster cluster_ = *Cluster::Create(plan_.message().cluster());
  const StepTrace step_ = *StepTrace::Simulate(plan_, cluster_);
  const double rounding_ = 1e-9 * step_.step_seconds();
};

TEST_F(StepTraceTest, ExpandsToTheFullSimulation) {
  const StepTrace condensed = *StepTrace::Simulate(plan_, cluster_, {.contention = false});
  const StepTrace full =
      *StepTrace::Simulate(plan_, cluster_, {.every_rank = true, .contention = false});
  for (int64_t rank = 0; rank < plan_.world_size(); ++rank) {
    const plan::RankTrace trace = *condensed.EventsOf(rank);
    const plan::RankTrace expected = *full.EventsOf(rank);
    EXPECT_EQ(trace.program->rank, rank);
    ASSERT_EQ(trace.events.size(), expected.events.size());
    for (size_t i = 0; i < trace.events.size(); ++i) {
      ASSERT_EQ(trace.events[i].call, expected.events[i].call);
      ASSERT_EQ(trace.events[i].instruction, expected.events[i].instruction);
      ASSERT_NEAR(trace.events[i].start, expected.events[i].start, rounding_);
      ASSERT_NEAR(trace.events[i].finish, expected.events[i].finish, rounding_);
    }
  }
}

TEST_F(StepTraceTest, SumsAndCallsAreThoseOfTheEvents) {
  for (const int64_t rank : step_.classes().representatives) {
    const plan::RankTrace trace = *step_.EventsOf(rank);
    StepTrace::Sums sums = step_.SumsOf(rank);
    for (const plan::TraceEvent& event : trace.events) {
      StepTrace::Sum& sum = sums[trace.program->schedule[event.call].section][event.instruction];
      --sum.executions;
      sum.seconds -= event.finish - event.start;
    }
    for (const std::vector<StepTrace::Sum>& section : sums) {
      for (const StepTrace::Sum& sum : section) {
        ASSERT_EQ(sum.executions, 0);
        ASSERT_NEAR(sum.seconds, 0, rounding_);
      }
    }
    const std::vector<plan::CallSpan> calls = step_.CallsOf(rank);
    const std::vector<plan::CallSpan> expected = plan::CallSpans(trace);
    ASSERT_EQ(calls.size(), expected.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      EXPECT_NEAR(calls[i].start, expected[i].start, rounding_);
      EXPECT_NEAR(calls[i].finish, expected[i].finish, rounding_);
    }
  }
}

TEST_F(StepTraceTest, ExposedTimesAddUpToTheEstimate) {
  const plan::RankProgram& program = step_.ProgramOf(step_.BusiestRank());
  const StepTrace::Sums sums = step_.SumsOf(program.rank);
  double kernels = 0;
  double collectives = 0;
  for (size_t s = 0; s < sums.size(); ++s) {
    for (size_t i = 0; i < sums[s].size(); ++i) {
      const plan::Operation& operation = program.sections[s].instructions[i].operation;
      (std::holds_alternative<plan::Collective>(operation) ? collectives : kernels) +=
          sums[s][i].exposed_seconds;
    }
  }
  const Estimate estimate = MustEstimate(plan_);
  EXPECT_EQ(step_.step_seconds(), estimate.step_seconds);
  EXPECT_NEAR(kernels, estimate.compute_seconds, rounding_);
  EXPECT_NEAR(collectives, estimate.exposed_communication_seconds, rounding_);
}

}  // namespace
}  // namespace apcc
