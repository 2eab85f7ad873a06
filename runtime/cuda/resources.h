// The driver's objects, with owners. Make and destroy them with their device current.
#ifndef APCC_RUNTIME_CUDA_RESOURCES_H_
#define APCC_RUNTIME_CUDA_RESOURCES_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/cuda/driver.h"

namespace apcc::cuda {

struct Release {
  void operator()(CUstream stream) const { driver().cuStreamDestroy(stream); }
  void operator()(CUevent event) const { driver().cuEventDestroy(event); }
  void operator()(CUmodule module) const { driver().cuModuleUnload(module); }
  void operator()(CUgraph graph) const { driver().cuGraphDestroy(graph); }
  void operator()(CUgraphExec graph) const { driver().cuGraphExecDestroy(graph); }
};
struct FreeDeviceMemory {
  void operator()(std::byte* memory) const { driver().cuMemFree(DevicePointer(memory)); }
};
struct FreePinnedMemory {
  void operator()(std::byte* memory) const { driver().cuMemFreeHost(memory); }
};

using Stream = std::unique_ptr<CUstream_st, Release>;
using Event = std::unique_ptr<CUevent_st, Release>;
using Module = std::unique_ptr<CUmod_st, Release>;
using Graph = std::unique_ptr<CUgraph_st, Release>;
using GraphExec = std::unique_ptr<CUgraphExec_st, Release>;
using DeviceMemory = std::unique_ptr<std::byte, FreeDeviceMemory>;

// Host memory that kernels and copies reach directly.
struct PinnedMemory {
  std::unique_ptr<std::byte, FreePinnedMemory> host;
  // The same bytes, as a kernel addresses them.
  std::byte* device = nullptr;
};

// It never waits for the default stream. The GPU starts an `urgent` one's blocks before others'.
absl::StatusOr<Stream> CreateStream(bool urgent = false);
absl::StatusOr<Event> CreateEvent(bool keeps_time = false);
// Aligned to 256. Null for no bytes.
absl::StatusOr<DeviceMemory> AllocateDeviceMemory(int64_t bytes);
absl::StatusOr<PinnedMemory> AllocatePinnedMemory(int64_t bytes);

// Work that `later` is given from now on waits for all that `earlier` has been given.
absl::Status Order(CUstream earlier, CUstream later, const Event& event);

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_RESOURCES_H_
