// The kernels that calibration times, each at a size and in a layout of the caller's choice.
#ifndef APCC_COMPILER_CALIBRATE_KERNEL_PROBES_H_
#define APCC_COMPILER_CALIBRATE_KERNEL_PROBES_H_

#include <cstdint>

#include "compiler/calibrate/probe_program.h"

namespace apcc::calibration {

struct Product {
  int64_t m = 0;
  int64_t k = 0;
  int64_t n = 0;
  int64_t batch = 1;
  ElementType type = proto::F32;
};
// Adds three: that of a linear layer, and those of its two gradients.
void AddLinearLayer(const Product& product, ProbeBuilder& probes);

struct Heads {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t length = 0;
  int64_t width = 0;
  bool causal = false;
  ElementType type = proto::F32;
};
// Adds two: the forward pass, and the backward pass.
void AddAttention(const Heads& heads, ProbeBuilder& probes);

// Square, and padded so that a stride of 1 keeps an odd filter's image size.
struct Images {
  int64_t batch = 0;
  int64_t in = 0;
  int64_t out = 0;
  int64_t side = 0;
  int64_t filter = 3;
  int64_t stride = 1;
  int64_t groups = 1;
  ElementType type = proto::F32;
};
// Adds three: the convolution, and its two gradients.
void AddConvolution(const Images& images, ProbeBuilder& probes);
// Adds three: a sum, a maximum, and the place of that. They have `in` channels.
void AddPools(const Images& images, ProbeBuilder& probes);

// Adds two: a gather of scattered rows, and its gradient.
void AddLookups(int64_t rows, int64_t width, int64_t picks, ProbeBuilder& probes);
// Cuts each row in two halves.
void AddSplit(int64_t rows, int64_t width, ProbeBuilder& probes);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_KERNEL_PROBES_H_
