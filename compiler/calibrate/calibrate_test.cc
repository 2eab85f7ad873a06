#include <cmath>
#include <vector>

#include "compiler/calibrate/cpu.h"
#include "compiler/calibrate/fit.h"
#include "compiler/calibrate/fused_probes.h"
#include "compiler/calibrate/kernel_probes.h"
#include "compiler/estimate/cpu_time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"

namespace apcc::calibration {
namespace {

using enum CpuUnit;

constexpr int64_t kCacheBytes = 1 << 20;

// Of each probe that `add` adds, with no cache.
template <typename Add>
std::vector<CpuWork> WorksOf(int threads, Add add) {
  ProbeBuilder builder(/*stretch_bytes=*/0);
  add(builder);
  const Probes probes = std::move(builder).Finish(0);
  std::vector<CpuWork> works;
  for (const plan::Instruction& probe : probes.instructions()) {
    works.push_back(CpuKernelWork(probe, threads, /*cache_bytes=*/0));
  }
  return works;
}

double Multiplies(const CpuWork& work) {
  return work[kPackedMultiply] + work[kCachedMultiply] + work[kUnpackedMultiply];
}

TEST(CpuWorkTest, ThreadsShareAProduct) {
  for (const int threads : {1, 4}) {
    for (const ElementType type : {proto::F32, proto::BF16}) {
      for (const CpuWork& work : WorksOf(threads, [&](ProbeBuilder& probes) {
             AddLinearLayer({2048, 512, 1024, 1, type}, probes);
           })) {
        EXPECT_EQ(Multiplies(work), 2048.0 * 512 * 1024 / threads);
        EXPECT_EQ(work[kConversion] > 0, type == proto::BF16);
      }
    }
  }
}

TEST(CpuWorkTest, AnExpressionCountsItsOperationsAndItsTraffic) {
  const CpuWork work =
      WorksOf(2, [](ProbeBuilder& probes) { AddChain({proto::TANH, 1, 3}, 1 << 20, probes); })[0];
  EXPECT_EQ(work[kTanh], 3 << 19);
  EXPECT_EQ(work[kReadByte], 4 << 19);
  EXPECT_EQ(work[kWrittenByte], 4 << 19);
  EXPECT_EQ(work[kKernel], 1);
}

TEST(CpuWorkTest, CausalAttentionSkipsWholeBlocks) {
  const auto scores = [](bool causal) {
    return WorksOf(
        1, [&](ProbeBuilder& probes) { AddAttention({2, 3, 256, 32, causal}, probes); })[0][kScore];
  };
  EXPECT_EQ(scores(false), 6 * 256 * 256);
  EXPECT_EQ(scores(true), 6 * 64 * (64 + 128 + 192 + 256));
}

TEST(CpuWorkTest, AConvolutionAndItsGradientsMultiplyEqually) {
  for (const CpuWork& work :
       WorksOf(1, [](ProbeBuilder& probes) { AddConvolution({2, 16, 8, 16}, probes); })) {
    EXPECT_EQ(Multiplies(work), 2 * 8 * (16 * 9) * (16 * 16));
  }
}

TEST(CpuWorkTest, AnEmptyShardCostsNextToNothing) {
  CpuWork ones;
  for (size_t unit = 0; unit < kCpuUnits; ++unit) ones[static_cast<CpuUnit>(unit)] = 1;
  for (const CpuWork& work : WorksOf(2, [](ProbeBuilder& probes) {
         AddLinearLayer({0, 2, 2}, probes);
         AddAttention({0, 2, 64, 8, true}, probes);
         AddConvolution({0, 1, 1, 8, 1}, probes);
         AddPools({0, 4, 4, 8}, probes);
         AddNormalization(0, 64, probes);
         AddLookups(1, 1, 0, probes);
       })) {
    EXPECT_LT(work.Dot(ones), 100);
  }
}

TEST(FitTest, TheProbesTellEveryUnitsCost) {
  for (const int threads : {1, 4}) {
    const Probes probes = CpuProbes(0, 1, threads);
    std::vector<CpuWork> works;
    CpuWork all;
    for (const plan::Instruction& probe : probes.instructions()) {
      all += works.emplace_back(CpuKernelWork(probe, threads, kCacheBytes));
    }
    // A machine on which the units take different shares of the whole time.
    CpuWork costs;
    for (size_t i = 0; i < kCpuUnits; ++i) {
      const auto unit = static_cast<CpuUnit>(i);
      ASSERT_GT(all[unit], 0) << NameOf(unit);
      costs[unit] = static_cast<double>(1 + i % 5) / all[unit];
    }
    std::vector<double> seconds;
    seconds.reserve(works.size());
    for (const CpuWork& work : works) seconds.push_back(work.Dot(costs));

    const CpuWork found = FitUnitSeconds(works, seconds);
    for (size_t i = 0; i < kCpuUnits; ++i) {
      const auto unit = static_cast<CpuUnit>(i);
      EXPECT_NEAR(found[unit] / costs[unit], 1, 0.01) << NameOf(unit);
    }
  }
}

TEST(FitTest, NoCostIsNegative) {
  // Exactly, a tile would take -1 seconds.
  const std::vector<CpuWork> works = {{{kKernel, 1}}, {{kKernel, 1}, {kTile, 1}}};
  const CpuWork costs = FitUnitSeconds(works, {2, 1});
  EXPECT_EQ(costs[kTile], 0);
  EXPECT_NEAR(costs[kKernel], (1 / 2.0 + 1) / (1 / 4.0 + 1), 1e-9);
}

TEST(FitTest, AFigureSettlesBetweenItsSamples) {
  proto::Cluster cluster = Cluster::Preset("cpu:1x2", 2)->message();
  cluster.mutable_device()->clear_launch_seconds();
  const auto copy = [](const Cluster& given) { return given.Kernels().MemoryBound(6e9); };
  const auto set = [&](double rate) {
    cluster.mutable_device()->set_memory_bytes_per_second(rate);
  };
  ABSL_ASSERT_OK(FitFigure(set, kRates, {{copy, 1}, {copy, 4}}, cluster));
  EXPECT_EQ(cluster.device().memory_bytes_per_second(), 3e9);
}

}  // namespace
}  // namespace apcc::calibration
