#include "compiler/estimate/estimate.h"

#include "compiler/estimate/report.h"
#include "compiler/estimate/time_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"
#include "ir/plan/plan_builder.h"
#include "support/status_is.h"

namespace apcc {
namespace {

using plan::PlanBuilder;
using plan::Value;
using ::testing::ElementsAre;

// One node of four, with no latency: 64 FLOPs, 64 bytes of memory or 16 of a link in a second.
Cluster Slow(int64_t memory_bytes = 4096) {
  proto::Cluster message;
  message.set_name("slow");
  message.set_nodes(1);
  message.set_devices_per_node(4);
  message.mutable_device()->set_memory_bytes(memory_bytes);
  message.mutable_device()->set_memory_bytes_per_second(64);
  message.mutable_device()->set_f32_flops_per_second(64);
  message.mutable_device()->set_f16_flops_per_second(256);
  message.mutable_local_link()->set_bytes_per_second(16);
  return *Cluster::Create(message);
}

// A copy of 2 * 256 / 64 = 8 s, an all-reduce of 256 / 16 = 16 s, and a matmul of
// 2 * 8^3 / 64 = 16 s (its 768 bytes take 12), which does not depend on the all-reduce.
PlanBuilder CopyReduceMultiply(int reduce_stream) {
  PlanBuilder b("dp=2");
  const Value x = b.Input("x", "[16{dp},8]");
  const Value w = b.Lasting("w", "[8,8]", "dp");
  const Value g = b.Temporary("g", "[8,8]");
  proto::Instruction& copy = b.Copy(w, g);
  b.On(reduce_stream).WaitFor(copy);
  b.AllReduce(0, "dp", {g});
  b.On(0).MatMul(x, w, b.Output("y", "[16{dp},8]"));
  b.message().set_model_flops(2 * 16 * 8 * 8);
  return b;
}

TEST(EstimateTest, OneStreamAddsUp) {
  const Estimate estimate = *EstimatePlan(CopyReduceMultiply(0).Build(), Slow());
  EXPECT_EQ(estimate.step_seconds, 40);
  EXPECT_EQ(estimate.compute_seconds, 24);
  EXPECT_EQ(estimate.exposed_communication_seconds, 16);
  EXPECT_DOUBLE_EQ(estimate.mfu, 16.0 / 40);
  EXPECT_EQ(estimate.bubble_fraction, 0);
  EXPECT_EQ(estimate.peak_memory_bytes, 4 * 256);
  EXPECT_EQ(estimate.model_state_bytes, 2 * 256);
  EXPECT_THAT(estimate.collectives, ElementsAre(Traffic{proto::ALL_REDUCE, {"dp"}, 1, 256}));
}

TEST(EstimateTest, ASecondStreamHidesCommunication) {
  const Estimate estimate = *EstimatePlan(CopyReduceMultiply(2).Build(), Slow());
  EXPECT_EQ(estimate.step_seconds, 24);
  EXPECT_EQ(estimate.exposed_communication_seconds, 0);
}

TEST(EstimateTest, FitsUpToTheLastByte) {
  const plan::Plan plan = CopyReduceMultiply(0).Build();
  EXPECT_TRUE(EstimatePlan(plan, Slow(1024))->fits);
  EXPECT_FALSE(EstimatePlan(plan, Slow(1023))->fits);
}

TEST(EstimateTest, StagesWaitForEachOther) {
  // A rank has [8,8]. A's matmul takes 16 s, each message 16 s, and B's exp 8 s.
  const Estimate estimate = *EstimatePlan(plan::TwoStagePlan(2, 16).Build(), Slow());
  EXPECT_EQ(estimate.step_seconds, 56);
  EXPECT_DOUBLE_EQ(estimate.bubble_fraction, (8.0 / 56 + 16.0 / 56) / 2);
  EXPECT_THAT(estimate.mesh, ElementsAre(Mesh::Axis{"A.x", 2}, Mesh::Axis{"B.x", 2}));
  EXPECT_THAT(estimate.collectives, ElementsAre(Traffic{proto::SEND_RECV, {}, 2, 256}));
}

TEST(EstimateTest, ABucketIsOneCallAndTheLargestRankCounts) {
  // Rank 0 has 2 of 3 rows, and 3 of 5 hidden units.
  PlanBuilder b = plan::TrainingPlan("dp=2,tp=2", 3, 5);
  b.Lasting("moment", "[10{tp}]", "", proto::Tensor::OPTIMIZER_STATE);
  b.Lasting("frozen", "[7]");
  b.message().mutable_tensors()->rbegin()->set_trained(false);
  b.Lasting("mask", "[100]", "", proto::Tensor::CONSTANT);
  const Estimate estimate = *EstimatePlan(b.Build(), Slow());
  EXPECT_THAT(estimate.collectives,
              ElementsAre(Traffic{proto::ALL_REDUCE, {"dp"}, 1, int64_t{4} * 2 * 24},
                          Traffic{proto::ALL_REDUCE, {"tp"}, 1, int64_t{4} * 16}));
  EXPECT_EQ(estimate.model_state_bytes, 4 * (2 * 2 * 24 + 5 + 7));
}

TEST(EstimateTest, AnExchangeCountsOnlyWhatOthersSend) {
  PlanBuilder b("x=4");
  b.Collective(proto::SEND_RECV, 0, "x", {b.Input("in", "[8{x},8]")},
               {b.Output("out", "[8,8{x}]")});
  const Estimate estimate = *EstimatePlan(b.Build(), Slow());
  EXPECT_THAT(estimate.collectives, ElementsAre(Traffic{proto::SEND_RECV, {"x"}, 1, 48}));
  EXPECT_EQ(estimate.step_seconds, 3);
}

TEST(EstimateTest, ClassesGiveWhatEveryRankDoes) {
  for (const char* preset : {"cpu", "h100", "h100:8x3", "a100:24x1"}) {
    for (const PlanBuilder& b :
         {plan::TrainingPlan("dp=5,tp=4", 12, 6), plan::TrainingPlan("tp=3,dp=8", 64, 300),
          plan::TwoStagePlan(5, 7), plan::TwoStagePlan(12, 1200)}) {
      const plan::Plan plan = b.Build();
      const Cluster cluster = *Cluster::Preset(preset, plan.world_size());
      const Estimate estimate = *EstimatePlan(plan, cluster);
      EXPECT_GT(estimate.step_seconds, 0);
      EXPECT_EQ(estimate, *EstimatePlan(plan, cluster, {.every_rank = true}));
    }
  }
}

TEST(EstimateTest, ClassesGiveWhatEveryRankDoesInAnyExchange) {
  std::mt19937 random(1);
  const Mesh mesh = *Mesh::Create("mesh", {{"a", 3}, {"b", 4}});
  for (int trial = 0; trial < 2000; ++trial) {
    const Shape shape = {1 + Below(random, 12), 1 + Below(random, 12)};
    const std::string from = FormatSharding(RandomSharding(random, mesh, shape));
    const std::string to = FormatSharding(RandomSharding(random, mesh, shape));
    PlanBuilder b("a=3,b=4");
    b.Collective(proto::SEND_RECV, 0, "", {b.Input("in", from)}, {b.Output("out", to)});
    const plan::Plan plan = b.Build();
    const Cluster cluster = *Cluster::Preset(trial % 2 == 0 ? "h100:2x8" : "h100:3x5", 12);
    ASSERT_EQ(EstimateJson(*EstimatePlan(plan, cluster)),
              EstimateJson(*EstimatePlan(plan, cluster, {.every_rank = true})))
        << from << " to " << to;
  }
}

TEST(EstimateTest, ListsTheCostliestReshardsFirst) {
  PlanBuilder b("x=4");
  const Value rows = b.Input("rows", "[8{x},8]");
  b.Collective(proto::ALL_TO_ALL, 0, "x", {rows}, {b.Output("columns", "[8,8{x}]")});
  b.Collective(proto::ALL_GATHER, 1, "x", {rows}, {b.Output("whole", "[8,8]")});
  b.stage().add_schedule();
  EXPECT_THAT(EstimatePlan(b.Build(), Slow())->reshards,
              ElementsAre(ReshardCost{"op_whole", "", proto::ALL_GATHER, {"x"}, 2, 384, 24},
                          ReshardCost{"op_columns", "", proto::ALL_TO_ALL, {"x"}, 2, 96, 6}));
}

TEST(EstimateTest, CountsTheFlopsOfLayers) {
  auto flops = [](plan::Operation operation, const std::vector<Shape>& inputs,
                  const Shape& output) {
    plan::Instruction instruction{.operation = std::move(operation),
                                  .outputs = {{.shape = output}}};
    for (const Shape& shape : inputs) instruction.inputs.push_back({.shape = shape});
    return MatMulFlops(instruction);
  };
  const Shape heads = {2, 4, 16, 8};
  EXPECT_EQ(flops(plan::Attention{}, {heads, heads, heads}, heads), 65536);
  // The scores again, and four matmuls of their size.
  EXPECT_EQ(flops(plan::Attention{.gradients = {0, 1, 2}}, {heads, heads, heads, heads}, heads),
            65536 / 2 * 5);
  // 2 images, 7 windows, and a filter of 5 * 4 * 3.
  EXPECT_EQ(flops(plan::Window{proto::CONVOLVE, {{.image = 9, .windows = 7, .size = 3}}},
                  {{2, 1, 4, 9}, {1, 5, 4, 3}}, {2, 1, 5, 7}),
            2 * 2 * 7 * 60);
  // The rank has 2 of 8 experts, and so 3 of 12 vectors.
  EXPECT_EQ(flops(plan::RoutedMatMul{{8, {{2, 2}}}}, {{12, 4}, {2, 4, 5}, {12}}, {12, 5}),
            2 * 3 * 4 * 5);
}

TEST(EstimateTest, TakesAnotherTimeModel) {
  class OneSecondEach : public TimeModel {
    double Seconds(const plan::Instruction& instruction, int64_t rank) const override { return 1; }
  };
  const OneSecondEach model;
  EXPECT_EQ(
      EstimatePlan(CopyReduceMultiply(0).Build(), Slow(), {.time_model = &model})->step_seconds, 4);
}

TEST(EstimateTest, RefusesTooSmallACluster) {
  EXPECT_THAT(EstimatePlan(plan::TwoStagePlan(3, 6).Build(), Slow()),
              StatusIs(absl::StatusCode::kInvalidArgument,
                       testing::HasSubstr("6 ranks, but the cluster 'slow' has")));
}

TEST(ReportTest, JsonAndTables) {
  const Estimate estimate = *EstimatePlan(CopyReduceMultiply(0).Build(), Slow(1000));
  EXPECT_EQ(
      EstimateJson(estimate),
      R"({"step_seconds":40.0,"peak_memory_bytes":1024,"mesh":{"dp":2},"fits":false,)"
      R"("model_state_bytes":512,"mfu":0.4,"bubble_fraction":0.0,"collectives":)"
      R"([{"kind":"all_reduce","axes":["dp"],"count":1,"bytes_received":256}],)"
      R"("cluster":"slow","device_memory_bytes":1000,"compute_seconds":24.0,)"
      R"("exposed_communication_seconds":16.0,"reshards":[{"name":"op_g","module":"",)"
      R"("kind":"all_reduce","axes":["dp"],"count":1,"bytes_received":256,"seconds":16.0}]})");
  EXPECT_EQ(EstimateTables(estimate), R"(mesh                     dp=2 (2 ranks)
cluster                  slow
step time                40.00 s
  compute                24.00 s
  exposed communication  16.00 s
model FLOPs utilization  40.0%
peak memory              1.00 KiB of 1000 B, does not fit
  model state            512 B

collective  axes  calls  received
all_reduce  dp        1     256 B

costliest reshards  module  collective  axes  calls  received     time
op_g                -       all_reduce  dp        1     256 B  16.00 s
)");
}

}  // namespace
}  // namespace apcc
