// CUDA C, as the back end writes it and NVRTC compiles it.
//
// Sizes and strides are constants in the text. Most of a kernel is a template in a .cuh file, and
// its source only names the arguments:
//
//   #include "runtime/cuda/indexing/scan.cuh"
//   struct Shape { static constexpr i64 kRows = 12, kLength = 64; };
//   extern "C" __global__ void __launch_bounds__(256) scan(const f32* in, f32* out) {
//     Scan<Shape>(in, out);
//   }
//
// The language is C++17 with no standard headers, and functions need no __device__. Inline PTX
// belongs in device_code/hardware.cuh alone. A source has its #include lines first and defines no
// macro, and a header starts with #pragma once, so that tests can compile many as one file.
#ifndef APCC_RUNTIME_CUDA_KERNEL_SOURCE_H_
#define APCC_RUNTIME_CUDA_KERNEL_SOURCE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace apcc::cuda {

struct DeviceHeader {
  const char* path;
  const char* text;
};

// Grids and blocks have one dimension.
struct KernelSource {
  // Of the one `extern "C" __global__` function. Profilers show it.
  std::string name;
  std::string text;
  // What it includes, beside those of device_code/, which are always there. They must be static.
  absl::Span<const DeviceHeader> headers;
  int threads = 256;
  // For DynamicShared().
  int dynamic_shared_bytes = 0;
};

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_KERNEL_SOURCE_H_
