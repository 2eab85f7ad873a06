#include "ir/cluster/cpu_costs.h"

#include "gmock/gmock.h"
#include "ir/cluster/cluster.h"
#include "support/status_is.h"

namespace apcc {
namespace {

using ::testing::HasSubstr;

// Eight cores. A kernel takes as many seconds as the ranks that it was measured with.
proto::Cluster Calibrated() {
  proto::Cluster cluster = Cluster::Preset("cpu:1x8", 8)->message();
  proto::Cpu& cpu = *cluster.mutable_device()->mutable_cpu();
  cpu.set_cores(8);
  for (const int ranks : {1, 8}) {
    proto::Cpu::Load& load = *cpu.add_loads();
    load.set_ranks(ranks);
    load.set_threads(8 / ranks);
    proto::Cpu::Cost& cost = *load.add_costs();
    cost.set_of("kernel");
    cost.set_seconds(ranks);
  }
  return cluster;
}

TEST(CpuCostsTest, RanksShareTheCoresUnlessThreadsAreFixed) {
  proto::Cpu cpu = Calibrated().device().cpu();
  EXPECT_EQ(ThreadsPerRank(cpu, 1), 8);
  EXPECT_EQ(ThreadsPerRank(cpu, 3), 2);
  EXPECT_EQ(ThreadsPerRank(cpu, 16), 1);
  cpu.set_threads(4);
  EXPECT_EQ(ThreadsPerRank(cpu, 1), 4);
}

TEST(CpuCostsTest, TheNearestLoadCountsAndCrowdedCoresAreSlower) {
  const proto::Cpu cpu = Calibrated().device().cpu();
  EXPECT_EQ(UnitSeconds(cpu, 2)[CpuUnit::kKernel], 1);
  EXPECT_EQ(UnitSeconds(cpu, 4)[CpuUnit::kKernel], 8);
  EXPECT_EQ(UnitSeconds(cpu, 24)[CpuUnit::kKernel], 3 * 8);
  EXPECT_EQ(UnitSeconds(cpu, 1)[CpuUnit::kTile], 0);
}

TEST(CpuCostsTest, APlansRanksDivideTheHost) {
  const proto::Device each = Calibrated().device();
  for (const int64_t ranks : {1, 2, 16}) {
    proto::Cluster cluster = Calibrated();
    ShareHostAmong(ranks, cluster);
    EXPECT_EQ(cluster.devices_per_node(), ranks);
    EXPECT_EQ(cluster.device().memory_bytes() * ranks, each.memory_bytes() * 8);
    EXPECT_EQ(cluster.device().f32_flops_per_second() * ranks, each.f32_flops_per_second() * 8);
  }
  proto::Cluster two_hosts = Calibrated();
  two_hosts.set_nodes(2);
  ShareHostAmong(16, two_hosts);
  EXPECT_EQ(two_hosts.devices_per_node(), 8);
  proto::Cluster preset = Cluster::Preset("cpu:1x8", 8)->message();
  ShareHostAmong(2, preset);
  EXPECT_EQ(preset.devices_per_node(), 8);
}

TEST(CpuCostsTest, BadFiguresAreNamed) {
  const auto complaint = [](auto change) {
    proto::Cluster cluster = Calibrated();
    change(*cluster.mutable_device()->mutable_cpu());
    return std::string(Cluster::Create(cluster).status().message());
  };
  const auto cost = [](proto::Cpu& cpu) { return cpu.mutable_loads(0)->mutable_costs(0); };
  EXPECT_EQ(complaint([](proto::Cpu&) {}), "");
  EXPECT_THAT(complaint([](proto::Cpu& cpu) { cpu.clear_cores(); }), HasSubstr("cpu.cores"));
  EXPECT_THAT(complaint([](proto::Cpu& cpu) { cpu.clear_loads(); }), HasSubstr("no loads"));
  EXPECT_THAT(complaint([](proto::Cpu& cpu) { cpu.add_loads(); }), HasSubstr("loads.ranks"));
  EXPECT_THAT(complaint([&](proto::Cpu& cpu) { cost(cpu)->set_of("nap"); }), HasSubstr("'nap'"));
  EXPECT_THAT(complaint([&](proto::Cpu& cpu) { cost(cpu)->set_seconds(-1); }),
              HasSubstr("cost of kernel"));
}

}  // namespace
}  // namespace apcc
