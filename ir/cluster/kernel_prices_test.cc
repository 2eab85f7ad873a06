#include "ir/cluster/kernel_prices.h"

#include "gtest/gtest.h"
#include "proto/cluster.pb.h"

namespace apcc {
namespace {

// A FLOP a second, so that a time counts FLOPs. Memory costs next to nothing.
proto::Device Counter() {
  proto::Device device;
  device.set_memory_bytes_per_second(1e12);
  device.set_f32_flops_per_second(1);
  device.set_f16_flops_per_second(1);
  return device;
}

proto::Device Tiled() {
  proto::Device device = Counter();
  device.set_processors(4);
  device.set_tile_rows(32);
  device.set_tile_columns(16);
  return device;
}

TEST(KernelPricesTest, AMatMulPaysForWholeTilesAndWaves) {
  const KernelPrices prices(Tiled());
  auto flops = [&](int64_t batch, int64_t m, int64_t n) {
    return prices.MatMul({batch, m, n, 10}, proto::F32);
  };
  EXPECT_DOUBLE_EQ(flops(1, 64, 32), 2 * 64 * 32 * 10);
  EXPECT_DOUBLE_EQ(flops(1, 60, 30), 2 * 64 * 32 * 10);
  // Seven tiles take two waves, and 14 halved ones four.
  EXPECT_DOUBLE_EQ(flops(7, 32, 16), 2 * 8 * 32 * 16 * 10);
  // Six tiles would too, but 12 halved ones fill three.
  EXPECT_DOUBLE_EQ(flops(1, 96, 32), 2 * 96 * 32 * 10 / 0.95);
  EXPECT_LT(flops(1, 0, 32), 1e-6);
}

TEST(KernelPricesTest, ADeepMatMulSharesOutItsLastWave) {
  EXPECT_DOUBLE_EQ(KernelPrices(Tiled()).MatMul({1, 96, 32, 512}, proto::F32), 2 * 96 * 32 * 512);
  EXPECT_DOUBLE_EQ(KernelPrices(Tiled()).MatMul({1, 32, 16, 4096}, proto::F32), 2 * 32 * 16 * 4096);
}

TEST(KernelPricesTest, ShallowProductsPayForStartingTheirTiles) {
  proto::Device device = Tiled();
  device.set_tile_overhead_depth(30);
  EXPECT_DOUBLE_EQ(KernelPrices(device).MatMul({1, 64, 32, 10}, proto::F32), 2 * 64 * 32 * 40);
  EXPECT_DOUBLE_EQ(KernelPrices(device).Attention({4, 128, 128, 8, 8}, proto::F32),
                   4 * 128 * (128 + 30) * 2 * (8 + 8));
}

TEST(KernelPricesTest, AttentionSkipsTheBlocksThatAMaskHides) {
  const KernelPrices prices(Tiled());
  constexpr double kBlock = 128 * 128 * 2 * (8 + 8);
  AttentionShape shape{1, 512, 512, 8, 8};
  EXPECT_DOUBLE_EQ(prices.Attention(shape, proto::F16), 16 * kBlock);
  shape.causal = true;
  EXPECT_DOUBLE_EQ(prices.Attention(shape, proto::F16), 10 * kBlock);
  EXPECT_DOUBLE_EQ(KernelPrices(Counter()).Attention(shape, proto::F16), 512 * 513 * (8 + 8));
  shape.window = 128;
  EXPECT_DOUBLE_EQ(prices.Attention(shape, proto::F16), 7 * kBlock);
  shape.backward = true;
  EXPECT_DOUBLE_EQ(prices.Attention(shape, proto::F16), 2.5 * 7 * kBlock);
}

TEST(KernelPricesTest, AFusedKernelIsBoundByMemoryOrByArithmetic) {
  proto::Device device = Counter();
  device.set_memory_bytes_per_second(100);
  device.set_memory_efficiency(0.5);
  device.set_elementwise_per_second(10);
  device.set_transcendentals_per_second(2);
  device.set_launch_seconds(1);
  const KernelPrices prices(device);
  EXPECT_DOUBLE_EQ(prices.MemoryBound(500, {20, 4}), 1 + 10);
  EXPECT_DOUBLE_EQ(prices.MemoryBound(50, {20, 4}), 1 + 2 + 2);
}

TEST(KernelPricesTest, TheSlowestOfManyDevicesSetsThePace) {
  proto::Device device = Counter();
  device.set_speed_deviation(0.1);
  const KernelPrices prices(device);
  EXPECT_EQ(prices.PaceOfSlowest(1), 1);
  // The expected largest of 8 and of 512 normal values, by integration.
  EXPECT_NEAR(prices.PaceOfSlowest(8), 1.1424, 0.05 * 0.1424);
  EXPECT_NEAR(prices.PaceOfSlowest(512), 1.3044, 0.05 * 0.3044);
}

}  // namespace
}  // namespace apcc
