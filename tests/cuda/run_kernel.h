// Runs a kernel without the back end, for tests that prepare it with limits of their own.
#ifndef APCC_TESTS_CUDA_RUN_KERNEL_H_
#define APCC_TESTS_CUDA_RUN_KERNEL_H_

#include "absl/status/status.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/memory.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/kernel.h"

namespace apcc::cuda {

// For views that start their buffers.
KernelRequest AlignedRequest(const plan::Instruction& instruction, Device& device);

// Each view must start its buffer, and those that share one must be equal. Scratch starts as NaN.
absl::Status RunKernel(const Kernel& kernel, Device& device, const plan::Instruction& instruction,
                       runtime::Memory& memory);

}  // namespace apcc::cuda

#endif  // APCC_TESTS_CUDA_RUN_KERNEL_H_
