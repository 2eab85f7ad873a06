// How the generated kernels cut an attention up. kernels/panels.cuh explains the terms.
#ifndef APCC_RUNTIME_CUDA_ATTENTION_TILING_H_
#define APCC_RUNTIME_CUDA_ATTENTION_TILING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/cuda/attention/operands.h"
#include "runtime/cuda/device.h"

namespace apcc::cuda::attention {

struct Tiling {
  struct Columns {
    // Of a chunk, with padding.
    int64_t width = 0;
    int64_t chunks = 0;
  };

  bool tensor_cores = false;
  // 16 for each warp.
  int owned = 0;
  // Divides `owned`.
  int passed = 0;
  Columns keys;
  Columns values;
  int shared_bytes = 0;

  int threads() const { return 2 * owned; }
};

absl::StatusOr<Tiling> ChooseTiling(const Operands& operands, const DeviceProperties& device);

}  // namespace apcc::cuda::attention

#endif  // APCC_RUNTIME_CUDA_ATTENTION_TILING_H_
