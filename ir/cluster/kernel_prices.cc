#include "ir/cluster/kernel_prices.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "proto/cluster.pb.h"

namespace apcc {
namespace {

// Each halving of a tile loads more for each product. A guess at cuBLAS's kernels, from 256 x 128
// down to 64 x 64.
constexpr std::array kEfficiencyOfHalvedTile = {0.95, 0.8, 0.6};
// Kernels for thin matrices come in steps of this.
constexpr double kThinnestTile = 8;
// The tiles of a last wave that leaves processors idle are cut along k, in pieces no shorter.
constexpr double kShortestSplit = 256;
// Attention takes this many queries and keys at a time.
constexpr double kAttentionBlock = 128;

double Or(double figure, double fallback) { return figure > 0 ? figure : fallback; }
double SecondsEach(double rate) { return rate > 0 ? 1 / rate : 0; }
double RoundUp(double value, double step) { return std::ceil(value / step) * step; }
double Padded(double length, double tile) {
  return RoundUp(length, std::min(tile, RoundUp(length, kThinnestTile)));
}

// The scores of one head. Blocks on the edge of a mask are computed whole.
double ComputedScores(const AttentionShape& shape, double block) {
  const auto queries = static_cast<double>(shape.queries);
  const auto keys = static_cast<double>(shape.keys);
  const double all = block > 1 ? Padded(queries, block) * Padded(keys, block) : queries * keys;
  if (!shape.causal) return all;
  const double reach = std::min(Or(static_cast<double>(shape.window), keys), keys);
  const double edges = reach < keys ? 2 * queries - reach : queries;
  return std::min(all, reach * (queries - reach / 2) + edges * block / 2);
}

}  // namespace

KernelPrices::KernelPrices(const proto::Device& device)
    : f32_flops_(device.f32_flops_per_second()),
      f16_flops_(device.f16_flops_per_second()),
      matmul_efficiency_(Or(device.matmul_efficiency(), 1)),
      convolution_efficiency_(Or(device.convolution_efficiency(), matmul_efficiency_)),
      attention_efficiency_(Or(device.attention_efficiency(), matmul_efficiency_)),
      attention_backward_efficiency_(
          Or(device.attention_backward_efficiency(), matmul_efficiency_)),
      seconds_per_byte_(1 / (device.memory_bytes_per_second() * Or(device.memory_efficiency(), 1))),
      seconds_per_elementwise_(SecondsEach(device.elementwise_per_second())),
      seconds_per_transcendental_(SecondsEach(device.transcendentals_per_second())),
      launch_seconds_(device.launch_seconds()),
      speed_deviation_(device.speed_deviation()),
      processors_(Or(static_cast<double>(device.processors()), 1)),
      tile_overhead_depth_(device.tile_overhead_depth()) {
  if (device.tile_rows() == 0) return;
  Tile tile{static_cast<double>(device.tile_rows()), static_cast<double>(device.tile_columns())};
  auto add = [&] {
    tiles_.push_back(tile);
    if (tile.rows != tile.columns) tiles_.push_back({tile.columns, tile.rows, tile.cost});
  };
  add();
  for (double efficiency : kEfficiencyOfHalvedTile) {
    double& longer = tile.rows > tile.columns ? tile.rows : tile.columns;
    longer = std::ceil(longer / 2);
    tile.cost = 1 / efficiency;
    add();
  }
}

double KernelPrices::PeakFlops(ElementType type) const {
  return type == proto::F16 || type == proto::BF16 ? f16_flops_ : f32_flops_;
}

// The expected largest of n normal values, to within 5% for any n up to a million.
double KernelPrices::PaceOfSlowest(int64_t devices) const {
  if (devices < 2) return 1;
  const double log = std::log(static_cast<double>(devices));
  return 1 + speed_deviation_ * (std::sqrt(2 * log) - 0.61);
}

double KernelPrices::MatMul(const MatMulShape& shape, ElementType type) const {
  const auto m = static_cast<double>(shape.m);
  const auto n = static_cast<double>(shape.n);
  const auto k = static_cast<double>(shape.k);
  const double elements = static_cast<double>(shape.batch) * (m * k + k * n + m * n);
  return MatMul(shape, type, elements * static_cast<double>(ByteWidth(type)));
}

double KernelPrices::MatMul(const MatMulShape& shape, ElementType type, double bytes) const {
  return Kernel(OccupiedFlops(shape) / (PeakFlops(type) * matmul_efficiency_), bytes);
}

double KernelPrices::Convolution(const MatMulShape& shape, ElementType type, double bytes) const {
  return Kernel(OccupiedFlops(shape) / (PeakFlops(type) * convolution_efficiency_), bytes);
}

double KernelPrices::Attention(const AttentionShape& shape, ElementType type) const {
  const double elements = static_cast<double>(shape.batch) *
                          static_cast<double>(shape.queries + shape.keys) *
                          static_cast<double>(shape.key_width + shape.value_width);
  return Attention(shape, type,
                   (shape.backward ? 2 : 1) * elements * static_cast<double>(ByteWidth(type)));
}

double KernelPrices::Attention(const AttentionShape& shape, ElementType type, double bytes) const {
  if (shape.batch <= 0 || shape.queries <= 0 || shape.keys <= 0) return Kernel(0, bytes);
  const auto batch = static_cast<double>(shape.batch);
  const auto by_keys = static_cast<double>(shape.key_width);
  const auto by_values = static_cast<double>(shape.value_width);
  // The backward pass computes the scores again, and then two products for each forward one.
  const double per_score = 2 * (shape.backward ? 3 * by_keys + 2 * by_values : by_keys + by_values);
  double scores = batch * ComputedScores(shape, tiles_.empty() ? 1 : kAttentionBlock);
  // A block of queries starts and ends as a matmul's tile does.
  scores += batch * static_cast<double>(shape.queries) * tile_overhead_depth_;
  if (!tiles_.empty()) {
    const auto rows = static_cast<double>(std::max(shape.queries, shape.keys));
    // Blocks are of unequal length and are handed out as processors come free, so only a first
    // wave that is not full is lost.
    scores *= std::max(1.0, processors_ / (batch * std::ceil(rows / kAttentionBlock)));
  }
  const double efficiency = shape.backward ? attention_backward_efficiency_ : attention_efficiency_;
  return Kernel(scores * (per_score / (PeakFlops(type) * efficiency) +
                          shape.operations_per_score * seconds_per_elementwise_),
                bytes);
}

double KernelPrices::MemoryBound(double bytes, const ScalarWork& work) const {
  return Kernel(work.elementwise * seconds_per_elementwise_ +
                    work.transcendentals * seconds_per_transcendental_,
                bytes);
}

double KernelPrices::Roofline(double flops, ElementType type, double bytes) const {
  return Kernel(flops / (PeakFlops(type) * matmul_efficiency_), bytes);
}

double KernelPrices::OccupiedFlops(const MatMulShape& shape) const {
  const auto batch = static_cast<double>(shape.batch);
  const auto m = static_cast<double>(shape.m);
  const auto n = static_cast<double>(shape.n);
  const auto k = static_cast<double>(shape.k);
  if (std::min({batch, m, n, k}) <= 0) return 0;
  if (tiles_.empty()) return 2 * batch * m * n * (k + tile_overhead_depth_);
  const double most_splits = std::max(1.0, std::floor(k / kShortestSplit));
  double least = HUGE_VAL;
  for (const Tile& tile : tiles_) {
    const double count = batch * std::ceil(m / tile.rows) * std::ceil(n / tile.columns);
    const double full_waves = std::floor(count / processors_);
    double depth = full_waves * (k + tile_overhead_depth_);
    if (const double rest = count - full_waves * processors_; rest > 0) {
      depth += k / std::min(std::floor(processors_ / rest), most_splits) + tile_overhead_depth_;
    }
    const double area = std::min(tile.rows, RoundUp(m, kThinnestTile)) *
                        std::min(tile.columns, RoundUp(n, kThinnestTile));
    least = std::min(least, area * depth * tile.cost);
  }
  return 2 * processors_ * least;
}

double KernelPrices::Kernel(double arithmetic_seconds, double bytes) const {
  return launch_seconds_ + std::max(arithmetic_seconds, bytes * seconds_per_byte_);
}

}  // namespace apcc
