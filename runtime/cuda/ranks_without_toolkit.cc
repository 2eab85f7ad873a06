// Takes the place of ranks.cc and callers_gpu.cc in a build that has none of NVIDIA's headers.
#include "runtime/cuda/callers_gpu.h"
#include "runtime/cuda/ranks.h"

namespace apcc::cuda {
namespace {

absl::Status NotBuilt() {
  return absl::UnimplementedError(
      "this apcc cannot use NVIDIA's driver, because it was built without the headers of CUDA, "
      "cuDNN and NCCL; build it again with CUDA_HOME set, or use --backend cpu");
}

}  // namespace

absl::StatusOr<int> CountDevices() { return NotBuilt(); }

absl::StatusOr<DeviceSummary> DescribeDevice(int /*ordinal*/) { return NotBuilt(); }

absl::StatusOr<std::unique_ptr<CallersGpu>> CallersGpu::Open(int /*device*/, void* /*stream*/) {
  return NotBuilt();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): ranks.cc takes them over.
absl::StatusOr<std::vector<runtime::Rank>> CreateRanks(std::vector<Placement> /*placements*/,
                                                       int64_t /*world_size*/,
                                                       runtime::Peers& /*peers*/,
                                                       const Options& /*options*/) {
  return NotBuilt();
}

}  // namespace apcc::cuda
