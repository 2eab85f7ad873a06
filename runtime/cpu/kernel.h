// CPU kernels, prepared once for an instruction and then run at every step.
#ifndef APCC_RUNTIME_CPU_KERNEL_H_
#define APCC_RUNTIME_CPU_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/cluster/cpu_work.h"
#include "ir/plan/rank_program.h"

namespace apcc::cpu {

class ThreadPool;

struct KernelCall {
  // The address of the first element of each of the instruction's views.
  absl::Span<const std::byte* const> inputs;
  absl::Span<std::byte* const> outputs;
  // At least scratch_bytes(), aligned to 64. It keeps nothing between calls.
  std::byte* scratch = nullptr;
  // Has the number of threads that the kernel was prepared for.
  ThreadPool* pool = nullptr;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  // Allocates nothing, though oneDNN does within a product (gemm.h). Equal inputs give equal bits,
  // on every rank and in every run with the same number of threads. Fails only on data, such as an
  // index outside its table.
  virtual absl::Status Run(const KernelCall& call) const = 0;
  // What the busiest thread does in one run. The estimator's times on a calibrated CPU follow this.
  virtual CpuWork work() const = 0;
};

// An element that the view repeats counts once.
inline double DistinctBytes(const plan::View& view) {
  auto bytes = static_cast<double>(ByteWidth(view.type));
  for (size_t d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] != 0) bytes *= static_cast<double>(view.shape[d]);
  }
  return bytes;
}

// For any verified instruction other than Wait, Load and Collective.
absl::StatusOr<std::unique_ptr<Kernel>> PrepareKernel(const plan::Instruction& instruction,
                                                      int threads);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_KERNEL_H_
