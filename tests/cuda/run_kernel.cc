#include "tests/cuda/run_kernel.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status_macros.h"
#include "runtime/cuda/alignment.h"
#include "runtime/cuda/resources.h"

namespace apcc::cuda {
namespace {

int64_t SpanBytes(const plan::View& view) {
  return runtime::SpanOf(view).shape[0] * ByteWidth(view.type);
}

}  // namespace

KernelRequest AlignedRequest(const plan::Instruction& instruction, Device& device) {
  return {instruction, device, std::vector(instruction.inputs.size(), kAllocationAlignment),
          std::vector(instruction.outputs.size(), kAllocationAlignment)};
}

absl::Status RunKernel(const Kernel& kernel, Device& device, const plan::Instruction& instruction,
                       runtime::Memory& memory) {
  ABSL_RETURN_IF_ERROR(device.jit().Load());
  ABSL_ASSIGN_OR_RETURN(const Stream stream, CreateStream());
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory scratch, AllocateDeviceMemory(kernel.scratch_bytes()));
  if (scratch != nullptr) {
    APCC_CU(cuMemsetD8Async, DevicePointer(scratch.get()), 0xff, kernel.scratch_bytes(),
            stream.get());
  }

  std::map<int, DeviceMemory> buffers;
  std::vector<std::byte*> inputs;
  std::vector<std::byte*> outputs;
  for (const auto* views : {&instruction.inputs, &instruction.outputs}) {
    for (const plan::View& view : *views) {
      DeviceMemory& buffer = buffers[view.buffer];
      if (buffer == nullptr) {
        ABSL_ASSIGN_OR_RETURN(buffer, AllocateDeviceMemory(SpanBytes(view)));
        APCC_CU(cuMemcpyHtoDAsync, DevicePointer(buffer.get()), memory.At(view, {}),
                SpanBytes(view), stream.get());
      }
      (views == &instruction.inputs ? inputs : outputs).push_back(buffer.get());
    }
  }
  ABSL_RETURN_IF_ERROR(kernel.Enqueue({inputs, outputs, scratch.get(), nullptr, stream.get()}));
  for (const plan::View& view : instruction.outputs) {
    APCC_CU(cuMemcpyDtoHAsync, memory.At(view, {}), DevicePointer(buffers[view.buffer].get()),
            SpanBytes(view), stream.get());
  }
  return APCC_CU_STATUS(cuStreamSynchronize, stream.get());
}

}  // namespace apcc::cuda
