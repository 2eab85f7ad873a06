// What the generated kernels of convolutions and pools share.
#ifndef APCC_RUNTIME_CUDA_WINDOW_GENERATED_KERNEL_H_
#define APCC_RUNTIME_CUDA_WINDOW_GENERATED_KERNEL_H_

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/cuda/kernel.h"
#include "runtime/cuda/window/geometry.h"

namespace apcc::cuda {

// As in axis.cuh.
inline constexpr int kWindowThreads = 256;

struct WindowLaunch {
  // A file of this folder, and an instance of its template. That takes the instruction's views, and
  // may name `Shape`, which has:
  //   T, Index                     the first input's type, and u32 or u64
  //   Axes                         nested Axis of axis.cuh
  //   kBatch, kGroups, kIn, kOut   as in WindowGeometry
  //   kPlanePitch                  from one plane of the first input to the next
  std::string header;
  std::string function;
  int64_t blocks = 0;
  // Of split_sum.cuh. Above 1, the function writes them to scratch memory in place of the output.
  int64_t shares = 1;
};

std::unique_ptr<Kernel> GenerateWindowKernel(const KernelRequest& request,
                                             const WindowGeometry& geometry,
                                             const WindowLaunch& launch);

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_WINDOW_GENERATED_KERNEL_H_
