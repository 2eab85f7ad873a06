// The CUDA driver's functions.
//
//   APCC_CU(cuMemAlloc, &address, bytes);  // Returns from the caller on an error.
#ifndef APCC_RUNTIME_CUDA_DRIVER_H_
#define APCC_RUNTIME_CUDA_DRIVER_H_

#include <cuda.h>

#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "support/shared_library.h"

// The header renames it to a version that only drivers for CUDA 12.8 and later have.
#undef cuEventElapsedTime
// NOLINTNEXTLINE(readability-identifier-naming): NVIDIA's names.
extern "C" CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd);

namespace apcc::cuda {

#define APCC_DRIVER_FUNCTIONS(F) \
  F(cuInit)                      \
  F(cuDriverGetVersion)          \
  F(cuGetErrorName)              \
  F(cuGetErrorString)            \
  F(cuDeviceGet)                 \
  F(cuDeviceGetAttribute)        \
  F(cuDeviceGetCount)            \
  F(cuDeviceGetName)             \
  F(cuDevicePrimaryCtxRetain)    \
  F(cuDevicePrimaryCtxRelease)   \
  F(cuCtxSetCurrent)             \
  F(cuCtxGetStreamPriorityRange) \
  F(cuMemGetInfo)                \
  F(cuMemAlloc)                  \
  F(cuMemFree)                   \
  F(cuMemHostAlloc)              \
  F(cuMemHostGetDevicePointer)   \
  F(cuMemFreeHost)               \
  F(cuMemcpyHtoDAsync)           \
  F(cuMemcpyDtoHAsync)           \
  F(cuMemcpyDtoDAsync)           \
  F(cuMemsetD8Async)             \
  F(cuStreamCreateWithPriority)  \
  F(cuStreamDestroy)             \
  F(cuStreamSynchronize)         \
  F(cuStreamWaitEvent)           \
  F(cuStreamBeginCapture)        \
  F(cuStreamEndCapture)          \
  F(cuEventCreate)               \
  F(cuEventDestroy)              \
  F(cuEventElapsedTime)          \
  F(cuEventRecord)               \
  F(cuEventSynchronize)          \
  F(cuGraphInstantiateWithFlags) \
  F(cuGraphUpload)               \
  F(cuGraphLaunch)               \
  F(cuGraphDestroy)              \
  F(cuGraphExecDestroy)          \
  F(cuModuleLoadData)            \
  F(cuModuleUnload)              \
  F(cuModuleGetFunction)         \
  F(cuFuncSetAttribute)          \
  F(cuLaunchKernel)
APCC_DEFINE_FUNCTION_TABLE(Driver, APCC_DRIVER_FUNCTIONS);

// Opens and initializes the driver, once. Fails with Unimplemented, naming the driver, if there is
// none, it is too old, or it has no GPU.
absl::Status LoadDriver();
// These two only once LoadDriver has succeeded. The version is 13000 for CUDA 13.0.
const Driver& driver();
int DriverVersion();

// Names the call and the driver's error.
absl::Status DriverStatus(CUresult result, const char* function);

inline CUdeviceptr DevicePointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace apcc::cuda

#define APCC_CU_STATUS(function, ...) \
  ::apcc::cuda::DriverStatus(::apcc::cuda::driver().function(__VA_ARGS__), #function)
#define APCC_CU(function, ...) \
  ABSL_RETURN_IF_ERROR(        \
      ::apcc::cuda::DriverStatus(::apcc::cuda::driver().function(__VA_ARGS__), #function))

#endif  // APCC_RUNTIME_CUDA_DRIVER_H_
