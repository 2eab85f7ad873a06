#include "ir/cluster/cluster.h"

#include <cmath>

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
  message.mutable_device()->set_launch_seconds(NAN);
  EXPECT_THAT(Cluster::Create(message), Refused("launch_seconds"));
  message.set_format_version(2);
  EXPECT_THAT(Cluster::Create(message), Refused("format version 2"));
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

TEST(ClusterTest, ACollectiveCrossesTheSlowestLink) {
  const Cluster cluster = *Cluster::Create(Round());
  EXPECT_DOUBLE_EQ(cluster.CollectiveSeconds(proto::ALL_REDUCE, {0, 1, 2, 3}, 400),
                   1 + 6 * 2 + 600.0 / 50);
  EXPECT_DOUBLE_EQ(cluster.CollectiveSeconds(proto::ALL_GATHER, {0, 1, 2, 3, 4, 5, 6, 7}, 800),
                   1 + 6 * 2 + 7 + 700.0 / 40);
  // One device of a node's four has a quarter of its network.
  EXPECT_DOUBLE_EQ(cluster.CollectiveSeconds(proto::ALL_GATHER, {0, 4}, 200), 1 + 7 + 100.0 / 10);
  EXPECT_DOUBLE_EQ(cluster.ExchangeSeconds(100, true), 1 + 7 + 100.0 / 10);
  EXPECT_DOUBLE_EQ(cluster.ExchangeSeconds(100, false), 1 + 2 + 100.0 / 50);
  EXPECT_EQ(cluster.CollectiveSeconds(proto::ALL_REDUCE, {5}, 400), 0);
}

}  // namespace
}  // namespace apcc
