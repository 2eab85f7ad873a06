#include "runtime/cuda/ranks.h"

#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "runtime/cuda/backend/cuda_backend.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/nccl/nccl_transport.h"

namespace apcc::cuda {

absl::StatusOr<int> CountDevices() {
  ABSL_RETURN_IF_ERROR(LoadDriver());
  int count = 0;
  APCC_CU(cuDeviceGetCount, &count);
  return count;
}

absl::StatusOr<DeviceSummary> DescribeDevice(int ordinal) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, Device::Open(ordinal));
  // Never released: making the context again would take most of a second.
  CUdevice handle = 0;
  CUcontext context = nullptr;
  APCC_CU(cuDeviceGet, &handle, ordinal);
  APCC_CU(cuDevicePrimaryCtxRetain, &context, handle);
  size_t free = 0;
  size_t total = 0;
  APCC_CU(cuMemGetInfo, &free, &total);
  int domain = 0;
  int bus = 0;
  int slot = 0;
  APCC_CU(cuDeviceGetAttribute, &domain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, handle);
  APCC_CU(cuDeviceGetAttribute, &bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, handle);
  APCC_CU(cuDeviceGetAttribute, &slot, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, handle);
  return DeviceSummary{device->properties().name, static_cast<int64_t>(free),
                       absl::StrFormat("%04x:%02x:%02x", domain, bus, slot),
                       device->properties().multiprocessors};
}

absl::StatusOr<std::vector<runtime::Rank>> CreateRanks(std::vector<Placement> placements,
                                                       int64_t world_size, runtime::Peers& peers,
                                                       const Options& options) {
  std::vector<runtime::Rank> ranks(placements.size());
  std::vector<LocalRank> local(placements.size());
  for (size_t i = 0; i < placements.size(); ++i) {
    ranks[i].program = std::move(placements[i].program);
    local[i].program = &ranks[i].program;
    ABSL_ASSIGN_OR_RETURN(local[i].device, Device::Open(placements[i].device));
    ABSL_ASSIGN_OR_RETURN(ranks[i].backend,
                          CreateBackend(ranks[i].program, local[i].device, options));
  }
  ABSL_ASSIGN_OR_RETURN(auto transports,
                        CreateNcclTransports(local, world_size, peers, options.timeout));
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i].transport = std::move(transports[i]);
  return ranks;
}

}  // namespace apcc::cuda
