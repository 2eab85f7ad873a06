// GPU kernels, prepared once for an instruction and then enqueued or captured.
#ifndef APCC_RUNTIME_CUDA_KERNEL_H_
#define APCC_RUNTIME_CUDA_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/rank_program.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/driver.h"

namespace apcc::cuda {

// The device is current.
struct KernelRequest {
  const plan::Instruction& instruction;
  Device& device;
  // For each view, a power of two up to 256 that divides its address in every call.
  std::vector<int> input_alignments;
  std::vector<int> output_alignments;
};

// As in device_code/types.cuh.
struct Fault {
  int64_t raised = 0;
  int64_t value = 0;
};

// All addresses are the device's.
struct KernelCall {
  // The first element of each of the instruction's views.
  absl::Span<const std::byte* const> inputs;
  absl::Span<std::byte* const> outputs;
  // At least scratch_bytes(), aligned to 256. It keeps nothing between calls.
  std::byte* scratch = nullptr;
  // Null unless the kernel checks_data().
  Fault* fault = nullptr;
  CUstream stream = nullptr;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  // Only enqueues, so that a graph can capture it: it neither allocates nor waits. Equal inputs
  // give equal bits, in every run on the same kind of GPU, since replicas of a weight must stay
  // equal. That rules out atomic sums of floats.
  virtual absl::Status Enqueue(const KernelCall& call) const = 0;

  // A kernel that meets bad data, such as an index outside its table, raises the call's fault and
  // stays within its views. The step then fails with what Explain makes of the fault's value.
  virtual bool checks_data() const { return false; }
  virtual absl::Status Explain(int64_t value) const { return absl::InternalError("a fault"); }
};

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_KERNEL_H_
