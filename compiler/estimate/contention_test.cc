// What overlaps on a rank, and clusters whose ranks differ.
#include "compiler/estimate/estimate.h"
#include "gtest/gtest.h"
#include "ir/plan/plan_builder.h"

namespace apcc {
namespace {

using plan::PlanBuilder;
using plan::Value;

// Two nodes of two, with no latency. In a second a device does 64 FLOPs, and moves 64 bytes of
// memory, 16 within its node or 8 over the network.
proto::Cluster TwoByTwo() {
  proto::Cluster message;
  message.set_nodes(2);
  message.set_devices_per_node(2);
  message.mutable_device()->set_memory_bytes(4096);
  message.mutable_device()->set_memory_bytes_per_second(64);
  message.mutable_device()->set_f32_flops_per_second(64);
  message.mutable_device()->set_f16_flops_per_second(64);
  message.mutable_local_link()->set_bytes_per_second(16);
  message.mutable_network()->set_bytes_per_second(16);
  return message;
}

// Its second node has a device of its own.
proto::Device& Mix(proto::Cluster& message) {
  message.set_nodes(1);
  proto::NodeGroup& second = *message.add_more_nodes();
  second.set_nodes(1);
  *second.mutable_device() = message.device();
  return *second.mutable_device();
}

Estimate EstimateOn(const PlanBuilder& b, const proto::Cluster& message) {
  const plan::Plan plan = b.Build();
  const Cluster cluster = Cluster::Create(message).value();
  Estimate estimate = EstimatePlan(plan, cluster).value();
  EXPECT_EQ(estimate, EstimatePlan(plan, cluster, {.every_rank = true}).value());
  return estimate;
}

// Alone, it takes 2 * 8^3 / 64 = 16 s.
void Multiply(PlanBuilder& b) {
  const Value w = b.Input("w", "[8,8]");
  b.On(0).MatMul(w, w, b.Output("y", "[8,8]"));
}

TEST(ContentionTest, CollectivesShareALinkButNotTwo) {
  // 256 bytes take 16 s within a node. 128 take 8 s there, and 16 s between nodes.
  auto seconds = [](const char* second_axis) {
    PlanBuilder b("far=2,near=2");
    b.On(1).AllReduce(0, "near", {b.Input("a", "[64]")});
    b.On(2).AllReduce(1, second_axis, {b.Input("b", "[32]")});
    return EstimateOn(b, TwoByTwo()).step_seconds;
  };
  EXPECT_DOUBLE_EQ(seconds("near"), 24);
  EXPECT_DOUBLE_EQ(seconds("far"), 16);
}

TEST(ContentionTest, ACollectiveSlowsTheKernelBesideIt) {
  PlanBuilder b("x=2");
  b.On(1).AllReduce(0, "x", {b.Input("a", "[32]")});
  Multiply(b);
  proto::Cluster message = TwoByTwo();
  for (double slowdown : {0.0, 0.25, 1.0}) {
    message.mutable_device()->set_overlap_slowdown(slowdown);
    EXPECT_DOUBLE_EQ(EstimateOn(b, message).step_seconds, 16 + 8 * slowdown);
  }
  EXPECT_EQ(EstimatePlan(b.Build(), *Cluster::Create(message), {.contention = false})->step_seconds,
            16);
}

TEST(ContentionTest, ACollectiveSlowsALoopBesideIt) {
  PlanBuilder b("x=2");
  Multiply(b);
  b.Copy(b.Input("a", "[64]"), b.Output("b", "[64]"));
  b.On(1).AllReduce(0, "x", {b.Input("c", "[256]")});
  // The sum's 64 s become a section of their own, and four calls of 24 s follow it.
  proto::Stage& stage = b.stage();
  auto& loop = *stage.mutable_sections(0)->mutable_instructions();
  stage.add_sections()->set_kind(proto::Section::PROLOGUE);
  *stage.mutable_sections(1)->add_instructions() = *loop.rbegin();
  loop.RemoveLast();
  stage.mutable_schedule(0)->set_section(1);
  for (int call = 0; call < 4; ++call) stage.add_schedule();
  proto::Cluster message = TwoByTwo();
  message.mutable_device()->set_overlap_slowdown(0.5);
  EXPECT_DOUBLE_EQ(EstimateOn(b, message).step_seconds, 4 * 24 + 64 * 0.5);
}

TEST(ContentionTest, KernelsOnTwoStreamsShareTheDevice) {
  PlanBuilder b("x=1");
  b.On(1).Copy(b.Input("a", "[64]"), b.Output("b", "[64]"));
  Multiply(b);
  EXPECT_DOUBLE_EQ(EstimateOn(b, TwoByTwo()).step_seconds, 16 + 8);
}

TEST(ContentionTest, AReceiverWaitsForASenderWhoseLinkIsShared) {
  // Rank 0 sends 8 s to each of two others at once. Then the first of them multiplies.
  PlanBuilder b;
  for (int rank = 0; rank < 3; ++rank) b.AddMesh(std::string(1, 'A' + rank), "x=1", {rank});
  b.AddStage({0});
  const Value sent = b.Input("sent", "[32]");
  for (int to : {1, 2}) b.On(to).Send(to, sent, b.Layout("[32]", to));
  for (int to : {1, 2}) {
    b.AddStage({to});
    b.On(0).Receive(to, sent.sharding, b.Temporary("arrived", "[32]"));
    if (to == 1) Multiply(b);
  }
  proto::Cluster message = TwoByTwo();
  message.set_devices_per_node(3);
  EXPECT_DOUBLE_EQ(EstimateOn(b, message).step_seconds, 16 + 16);
}

TEST(MixedClusterTest, TheSlowerKindHoldsUpTheOther) {
  PlanBuilder b("x=4");
  Multiply(b);
  b.message().set_model_flops(4 * 1024);
  proto::Cluster message = TwoByTwo();
  Mix(message).set_f32_flops_per_second(16);
  const Estimate estimate = EstimateOn(b, message);
  EXPECT_DOUBLE_EQ(estimate.step_seconds, 64);
  EXPECT_DOUBLE_EQ(estimate.mfu, 4 * 1024 / (64.0 * (2 * 64 + 2 * 16)));
}

TEST(MixedClusterTest, EachRankMustFitItsOwnDevice) {
  // The first stage holds 1,024 bytes, and the second 256.
  const PlanBuilder b = plan::TwoStagePlan(2, 16);
  proto::Cluster message = TwoByTwo();
  proto::Device& second = Mix(message);
  second.set_memory_bytes(256);
  EXPECT_TRUE(EstimateOn(b, message).fits);
  EXPECT_EQ(EstimateOn(b, message).device_memory_bytes, 4096);
  second.set_memory_bytes(255);
  EXPECT_FALSE(EstimateOn(b, message).fits);
}

TEST(MixedClusterTest, ClassesGiveWhatEveryRankDoes) {
  proto::Cluster message = Cluster::Preset("h100:2x3", 1).value().message();
  const proto::Cluster older = Cluster::Preset("a100:1x3", 1).value().message();
  proto::NodeGroup& group = *message.add_more_nodes();
  group.set_nodes(6);
  *group.mutable_device() = older.device();
  *group.mutable_local_link() = older.local_link();
  *group.mutable_network() = older.network();
  message.mutable_switches()->set_nodes_per_switch(3);
  message.mutable_switches()->set_oversubscription(5);
  PlanBuilder transpose("x=24");
  transpose.Collective(proto::ALL_TO_ALL, 0, "x", {transpose.Input("rows", "[48{x},4800]")},
                       {transpose.Output("columns", "[48,4800{x}]")});
  for (const PlanBuilder& b :
       {plan::TrainingPlan("dp=5,tp=4", 12, 6), plan::TrainingPlan("tp=3,dp=8", 64, 300),
        plan::TwoStagePlan(12, 1200), transpose}) {
    EXPECT_GT(EstimateOn(b, message).step_seconds, 0);
  }
}

}  // namespace
}  // namespace apcc
