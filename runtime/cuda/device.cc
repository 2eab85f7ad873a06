#include "runtime/cuda/device.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "support/errors.h"

namespace apcc::cuda {
namespace {

// The oldest that CUDA 13 compiles for.
constexpr int kOldestComputeCapability = 75;

absl::StatusOr<DeviceProperties> PropertiesOf(CUdevice device) {
  std::array<char, 256> name = {};
  APCC_CU(cuDeviceGetName, name.data(), name.size() - 1, device);
  DeviceProperties properties{.name = name.data()};
  int major = 0;
  int minor = 0;
  APCC_CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  APCC_CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  properties.compute_capability = 10 * major + minor;
  APCC_CU(cuDeviceGetAttribute, &properties.multiprocessors,
          CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  APCC_CU(cuDeviceGetAttribute, &properties.shared_bytes_per_block,
          CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  if (properties.compute_capability >= kOldestComputeCapability) return properties;
  return absl::UnimplementedError(
      absl::StrCat("the CUDA back end needs compute capability 7.5 or later, but the ",
                   properties.name, " has ", major, ".", minor));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> Device::Open(int ordinal) {
  ABSL_RETURN_IF_ERROR(LoadDriver());
  int count = 0;
  APCC_CU(cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count) {
    return Invalid("there is no GPU ", ordinal, "; the driver shows ", count);
  }
  std::shared_ptr<Device> device(new Device());
  device->ordinal_ = ordinal;
  APCC_CU(cuDeviceGet, &device->handle_, ordinal);
  ABSL_ASSIGN_OR_RETURN(device->properties_, PropertiesOf(device->handle_));
  // The primary context is the one that NVIDIA's libraries, and a framework in this process, use.
  APCC_CU(cuDevicePrimaryCtxRetain, &device->context_, device->handle_);
  ABSL_RETURN_IF_ERROR(device->MakeCurrent());
  device->jit_.emplace(device->properties_.compute_capability);
  return device;
}

Device::~Device() {
  if (context_ == nullptr) return;
  MakeCurrent().IgnoreError();
  shared_.clear();
  jit_.reset();
  driver().cuDevicePrimaryCtxRelease(handle_);
}

absl::Status Device::MakeCurrent() const { return APCC_CU_STATUS(cuCtxSetCurrent, context_); }

void Device::Warn(std::string message) {
  if (std::ranges::count(warnings_, message) == 0) warnings_.push_back(std::move(message));
}

std::vector<std::string> Device::warnings() const {
  std::vector<std::string> all = warnings_;
  all.insert(all.end(), jit_->warnings().begin(), jit_->warnings().end());
  return all;
}

}  // namespace apcc::cuda
