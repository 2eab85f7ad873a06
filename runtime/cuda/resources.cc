#include "runtime/cuda/resources.h"

#include <algorithm>
#include <bit>

namespace apcc::cuda {

absl::StatusOr<Stream> CreateStream(bool urgent) {
  int lowest = 0;
  int highest = 0;
  APCC_CU(cuCtxGetStreamPriorityRange, &lowest, &highest);
  CUstream stream = nullptr;
  APCC_CU(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, urgent ? highest : lowest);
  return Stream(stream);
}

absl::StatusOr<Event> CreateEvent(bool keeps_time) {
  CUevent event = nullptr;
  APCC_CU(cuEventCreate, &event, keeps_time ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  return Event(event);
}

absl::StatusOr<DeviceMemory> AllocateDeviceMemory(int64_t bytes) {
  CUdeviceptr address = 0;
  if (bytes > 0) APCC_CU(cuMemAlloc, &address, bytes);
  return DeviceMemory(std::bit_cast<std::byte*>(address));
}

absl::StatusOr<PinnedMemory> AllocatePinnedMemory(int64_t bytes) {
  void* host = nullptr;
  APCC_CU(cuMemHostAlloc, &host, std::max<int64_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP);
  PinnedMemory memory;
  memory.host.reset(static_cast<std::byte*>(host));
  CUdeviceptr address = 0;
  APCC_CU(cuMemHostGetDevicePointer, &address, host, 0);
  memory.device = std::bit_cast<std::byte*>(address);
  return memory;
}

absl::Status Order(CUstream earlier, CUstream later, const Event& event) {
  APCC_CU(cuEventRecord, event.get(), earlier);
  return APCC_CU_STATUS(cuStreamWaitEvent, later, event.get(), 0);
}

}  // namespace apcc::cuda
