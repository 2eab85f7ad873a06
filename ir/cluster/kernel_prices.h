// The time of one kernel on one kind of device: a launch, and the slower of its arithmetic and its
// memory traffic. A price takes some tens of nanoseconds. docs/estimates.md has the method.
#ifndef APCC_IR_CLUSTER_KERNEL_PRICES_H_
#define APCC_IR_CLUSTER_KERNEL_PRICES_H_

#include <cstdint>
#include <vector>

#include "ir/layout/element_type.h"

namespace apcc {
namespace proto {
class Device;
}  // namespace proto

// `batch` times [m, k] by [k, n].
struct MatMulShape {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
};

struct AttentionShape {
  // Examples times heads.
  int64_t batch = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t key_width = 1;
  int64_t value_width = 1;
  // As in plan.proto. Blocks of scores that these hide are skipped.
  bool causal = false;
  int64_t window = 0;
  // The gradients of the queries, the keys and the values, instead of the result.
  bool backward = false;
  // Elementwise, beside those of the softmax, as for dropout.
  double operations_per_score = 0;
};

// Operations of a fused kernel, each counted once for every element.
struct ScalarWork {
  double elementwise = 0;
  double transcendentals = 0;
};

// `bytes` is what a kernel reads and writes. Without it, each dense operand and result counts once.
class KernelPrices {
 public:
  // Cluster::Create has checked the figures.
  explicit KernelPrices(const proto::Device& device);

  double PeakFlops(ElementType type) const;
  // How much longer the slowest of so many devices is expected to take than the average one.
  double PaceOfSlowest(int64_t devices) const;

  double MatMul(const MatMulShape& shape, ElementType type) const;
  double MatMul(const MatMulShape& shape, ElementType type, double bytes) const;
  // As the matmul that it is equal to, with groups for a batch.
  double Convolution(const MatMulShape& shape, ElementType type, double bytes) const;
  double Attention(const AttentionShape& shape, ElementType type) const;
  double Attention(const AttentionShape& shape, ElementType type, double bytes) const;
  // A kernel without products.
  double MemoryBound(double bytes, const ScalarWork& work = {}) const;
  // A product whose shape is not known, so without tiles or waves.
  double Roofline(double flops, ElementType type, double bytes) const;

 private:
  struct Tile {
    double rows = 0;
    double columns = 0;
    // The time of one of its FLOPs over that of the largest tile's.
    double cost = 1;
  };

  // The FLOPs that the whole device could do in the time of the product.
  double OccupiedFlops(const MatMulShape& shape) const;
  double Kernel(double arithmetic_seconds, double bytes) const;

  double f32_flops_;
  double f16_flops_;
  double matmul_efficiency_;
  double convolution_efficiency_;
  double attention_efficiency_;
  double attention_backward_efficiency_;
  double seconds_per_byte_;
  double seconds_per_elementwise_;
  double seconds_per_transcendental_;
  double launch_seconds_;
  double speed_deviation_;
  double processors_;
  double tile_overhead_depth_;
  std::vector<Tile> tiles_;
};

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_KERNEL_PRICES_H_
