#include "ir/cluster/cluster.h"

#include <cmath>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/cluster.pb.h"
#include "support/status_is.h"

namespace apcc {
namespace {

auto Refused(const char* text) {
  return StatusIs(absl::StatusCode::kInvalidArgument, testing::HasSubstr(text));
}

// Two nodes of four, with figures that make the arithmetic plain.
proto::Cluster Round() {
  proto::Cluster message;
  message.set_nodes(2);
  message.set_devices_per_node(4);
  message.mutable_device()->set_memory_bytes(1000);
  message.mutable_device()->set_memory_bytes_per_second(100);
  message.mutable_device()->set_f32_flops_per_second(1000);
  message.mutable_device()->set_f16_flops_per_second(4000);
  message.mutable_device()->set_matmul_efficiency(0.5);
  message.mutable_device()->set_launch_seconds(1);
  message.mutable_local_link()->set_bytes_per_second(50);
  message.mutable_local_link()->set_latency_seconds(2);
  message.mutable_network()->set_bytes_per_second(40);
  message.mutable_network()->set_latency_seconds(7);
  return message;
}

TEST(ClusterTest, Presets) {
  for (const char* name : {"a100-40g", "a100", "h100", "h200", "b200", "cpu"}) {
    EXPECT_EQ(Cluster::Preset(name, 3).value().devices(), 3);
  }
  EXPECT_EQ(Cluster::Preset("h100", 12)->message().name(), "h100:2x8");
  EXPECT_EQ(Cluster::Preset("cpu", 100)->message().name(), "cpu:1x100");
  EXPECT_EQ(Cluster::Preset("h100:4x8", 1)->NodeOf(31), 3);
  EXPECT_EQ(Cluster::Preset("a100-40g", 1)->memory_bytes(), int64_t{40} << 30);
  EXPECT_THAT(Cluster::Preset("h300", 1), Refused("a100-40g, a100, h100"));
  EXPECT_THAT(Cluster::Preset("h100:4", 1), Refused("h100:4x8"));
  EXPECT_THAT(Cluster::Preset("h100:0x8", 1), Refused("nodes must be between 1"));
  EXPECT_THAT(Cluster::Preset("h100:1x9999999999", 1), Refused("devices_per_node"));
}

TEST(ClusterTest, RefusesImpossibleFigures) {
  proto::Cluster message = Round();
  message.clear_network();
  EXPECT_THAT(Cluster::Create(message), Refused("network.bytes_per_second"));
  message.set_nodes(1);
  EXPECT_TRUE(Cluster::Create(message).ok());
  message.mutable_switches()->set_nodes_per_switch(4);
  EXPECT_THAT(Cluster::Create(message), Refused("switches.oversubscription must be between 1"));
  message.mutable_device()->set_tile_rows(128);
  EXPECT_THAT(Cluster::Create(message), Refused("device.tile_columns"));
  message.mutable_device()->set_launch_seconds(NAN);
  EXPECT_THAT(Cluster::Create(message), Refused("launch_seconds"));
  message.set_format_version(2);
  EXPECT_THAT(Cluster::Create(message), Refused("format version 2"));
}

TEST(ClusterTest, IgnoresTheNetworkOfOneNode) {
  proto::Cluster message = Round();
  message.set_nodes(1);
  const double before =
      Cluster::Create(message)->CollectiveSeconds(proto::ALL_REDUCE, {2, 1, 2}, 1e6);
  message.mutable_network()->set_latency_seconds(HUGE_VAL);
  EXPECT_EQ(Cluster::Create(message)->CollectiveSeconds(proto::ALL_REDUCE, {2, 1, 2}, 1e6), before);
}

TEST(ClusterTest, AKernelTakesTheSlowerRoofline) {
  const Cluster cluster = *Cluster::Create(Round());
  EXPECT_DOUBLE_EQ(cluster.KernelSeconds(4000, proto::F32, 300), 1 + 8);
  EXPECT_DOUBLE_EQ(cluster.KernelSeconds(4000, proto::BF16, 300), 1 + 3);
}

TEST(ClusterTest, RingBytes) {
  EXPECT_EQ(RingBytesReceived(proto::ALL_REDUCE, 4, 400), 600);
  EXPECT_EQ(RingBytesReceived(proto::ALL_GATHER, 4, 400), 300);
  EXPECT_EQ(RingBytesReceived(proto::REDUCE_SCATTER, 4, 400), 300);
  EXPECT_EQ(RingBytesReceived(proto::BROADCAST, 4, 400), 400);
  EXPECT_EQ(RingBytesReceived(proto::BROADCAST, 1, 400), 0);
}

double Seconds(const Cluster& cluster, proto::CollectiveKind kind,
               const std::vector<int64_t>& group, double bytes) {
  return cluster.CollectiveSeconds(kind, cluster.SpreadOf(group), bytes);
}

TEST(ClusterTest, ACollectiveCrossesTheSlowestLink) {
  const Cluster cluster = *Cluster::Create(Round());
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_REDUCE, {0, 1, 2, 3}, 400), 1 + 6 * 2 + 600.0 / 50);
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_GATHER, {0, 1, 2, 3, 4, 5, 6, 7}, 800),
                   1 + 6 * 2 + 7 + 700.0 / 40);
  // One device of a node's four has a quarter of its network.
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_GATHER, {0, 4}, 200), 1 + 7 + 100.0 / 10);
  EXPECT_DOUBLE_EQ(cluster.ExchangeSeconds(100, true), 1 + 7 + 100.0 / 10);
  EXPECT_DOUBLE_EQ(cluster.ExchangeSeconds(100, false), 1 + 2 + 100.0 / 50);
  EXPECT_DOUBLE_EQ(cluster.ExchangeSeconds(0, false), 1 + 2);
  EXPECT_EQ(Seconds(cluster, proto::ALL_REDUCE, {5}, 400), 0);
}

TEST(ClusterTest, ALoneSenderHasAWholeAdapter) {
  proto::Cluster message = Round();
  message.mutable_network()->set_adapters(2);
  const Cluster cluster = *Cluster::Create(message);
  EXPECT_DOUBLE_EQ(cluster.Exchange({.network = 100}, 1, 1).network_seconds, 100.0 / 20);
  EXPECT_DOUBLE_EQ(cluster.Exchange({.network = 100}, 1, 4).network_seconds, 100.0 / 10);
}

TEST(ClusterTest, AThinSwitchSlowsOnlyWhatCrossesItOften) {
  proto::Cluster message = Round();
  message.set_nodes(8);
  message.mutable_switches()->set_nodes_per_switch(4);
  message.mutable_switches()->set_oversubscription(4);
  const Cluster cluster = *Cluster::Create(message);
  auto rate = [&](const std::vector<int64_t>& group) {
    return RingBytesReceived(proto::ALL_GATHER, std::ssize(group), 800) /
           cluster.Collective(proto::ALL_GATHER, cluster.SpreadOf(group), 800).network_seconds;
  };
  EXPECT_DOUBLE_EQ(rate({0, 12}), 10);
  // 16 such pairs share a way out of 4 * 40 / 4.
  EXPECT_DOUBLE_EQ(rate({0, 16}), 2.5);
  EXPECT_DOUBLE_EQ(rate({0, 4, 8, 12, 16, 20, 24, 28}), 10);
  EXPECT_DOUBLE_EQ(cluster.Exchange({0, 100, 50}, 1, 4).network_seconds, 50 / 2.5);
  EXPECT_THAT(cluster.NodeLabels(6), testing::ElementsAre(0, 0, 0, 0, 1, 1));
  EXPECT_THAT(cluster.NodeLabels(4), testing::IsEmpty());
}

TEST(ClusterTest, MixedNodes) {
  proto::Cluster message = Round();
  proto::NodeGroup& older = *message.add_more_nodes();
  older.set_nodes(1);
  *older.mutable_device() = message.device();
  older.mutable_device()->set_memory_bytes(600);
  older.mutable_device()->set_memory_bytes_per_second(10);
  older.mutable_network()->set_bytes_per_second(4);
  const Cluster cluster = *Cluster::Create(message);
  EXPECT_EQ(cluster.devices(), 12);
  EXPECT_EQ(cluster.memory_bytes(7), 1000);
  EXPECT_EQ(cluster.memory_bytes(8), 600);
  EXPECT_EQ(cluster.memory_bytes(), 600);
  EXPECT_DOUBLE_EQ(cluster.Kernels(8).MemoryBound(100), 1 + 10);
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_GATHER, {0, 4}, 200), 1 + 7 + 100.0 / 10);
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_GATHER, {0, 8}, 200), 1 + 7 + 100.0 / 1);
  EXPECT_DOUBLE_EQ(Seconds(cluster, proto::ALL_GATHER, {8, 9}, 200), 1 + 2 + 100.0 / 50);

  older.mutable_device()->clear_f16_flops_per_second();
  EXPECT_THAT(Cluster::Create(message), Refused("more_nodes[0].device.f16_flops_per_second"));
}

// NCCL's own latencies, 100 GB/s within a node of eight, and 10 GB/s a device between nodes.
proto::Cluster WithNccl() {
  proto::Cluster message = Cluster::Preset("a100:64x8", 1).value().message();
  message.mutable_device()->set_launch_seconds(0);
  message.mutable_local_link()->set_bytes_per_second(100e9);
  message.mutable_local_link()->set_efficiency(1);
  message.mutable_network()->set_bytes_per_second(80e9);
  message.mutable_network()->set_efficiency(1);
  return message;
}

TEST(ClusterTest, TakesTheProtocolThatSuitsTheSize) {
  const Cluster cluster = *Cluster::Create(WithNccl());
  auto microseconds = [&](double bytes) {
    return 1e6 * cluster.CollectiveSeconds(proto::ALL_GATHER, {8, 1, 8}, bytes);
  };
  EXPECT_NEAR(microseconds(8e4), 6.6 + 7 * 0.6 + 0.7 / 0.5, 1e-9);
  EXPECT_NEAR(microseconds(4e6), 14 + 7 * 1.9 + 35 / 0.92, 1e-9);
  EXPECT_NEAR(microseconds(8e8), 8.4 + 7 * 3.4 + 7000, 1e-9);
}

TEST(ClusterTest, SmallSumsOverManyNodesGoByTreeAndLargeOnesByRing) {
  const Cluster cluster = *Cluster::Create(WithNccl());
  const GroupSpread spread{64, 64, 1};
  EXPECT_NEAR(1e6 * cluster.CollectiveSeconds(proto::ALL_REDUCE, spread, 0), 6.6 + 2 * 6 * 5, 1e-9);
  EXPECT_NEAR(1e6 * cluster.CollectiveSeconds(proto::ALL_REDUCE, spread, 64e8),
              8.4 + 126 * 14 + 126e4, 1e-6);
}

TEST(ClusterTest, ASwitchThatAddsTakesEachTermOnce) {
  proto::Cluster message = WithNccl();
  message.mutable_local_link()->set_switch_reduces(true);
  const Cluster cluster = *Cluster::Create(message);
  EXPECT_NEAR(1e6 * cluster.CollectiveSeconds(proto::ALL_REDUCE, {8, 1, 8}, 8e8),
              6.6 + 25 + 9000 / 0.85, 1e-6);
}

}  // namespace
}  // namespace apcc
