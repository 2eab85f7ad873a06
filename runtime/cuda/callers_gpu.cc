#include "runtime/cuda/callers_gpu.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cuda/device.h"
#include "runtime/cuda/nccl/library.h"
#include "runtime/cuda/resources.h"

namespace apcc::cuda {
namespace {

class Gpu final : public CallersGpu {
 public:
  Gpu(std::shared_ptr<Device> device, CUstream stream)
      : device_(std::move(device)), stream_(stream) {}

  absl::Status Read(const void* source, absl::Span<char> destination) const override {
    if (destination.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    APCC_CU(cuMemcpyDtoHAsync, destination.data(), DevicePointer(source), destination.size(),
            stream_);
    return APCC_CU_STATUS(cuStreamSynchronize, stream_);
  }

  absl::Status Write(void* destination, std::string_view source) const override {
    if (source.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    APCC_CU(cuMemcpyHtoDAsync, DevicePointer(destination), source.data(), source.size(), stream_);
    return APCC_CU_STATUS(cuStreamSynchronize, stream_);
  }

  absl::StatusOr<Membership> Join(void* communicator) const override;

  // All ranks give as many bytes, and get them one after the other.
  absl::StatusOr<std::string> AllGather(ncclComm_t communicator, int64_t ranks,
                                        std::string_view own) const {
    std::string all(ranks * own.size(), '\0');
    if (all.empty()) return all;
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_ASSIGN_OR_RETURN(const DeviceMemory sent, AllocateDeviceMemory(std::ssize(own)));
    ABSL_ASSIGN_OR_RETURN(const DeviceMemory received, AllocateDeviceMemory(std::ssize(all)));
    ABSL_RETURN_IF_ERROR(Write(sent.get(), own));
    ABSL_RETURN_IF_ERROR(APCC_NCCL_STATUS(ncclAllGather, sent.get(), received.get(), own.size(),
                                          ncclUint8, communicator, stream_));
    // The caller's communicator may be non-blocking.
    for (bool is_enqueued = false; !is_enqueued; std::this_thread::yield()) {
      ABSL_ASSIGN_OR_RETURN(is_enqueued, nccl::IsReady(communicator));
    }
    ABSL_RETURN_IF_ERROR(Read(received.get(), absl::MakeSpan(all)));
    return all;
  }

 private:
  std::shared_ptr<Device> device_;
  CUstream stream_;
};

class NcclPeers final : public runtime::Peers {
 public:
  NcclPeers(const Gpu& gpu, ncclComm_t communicator, int64_t size)
      : gpu_(gpu), communicator_(communicator), size_(size) {}

  absl::StatusOr<std::vector<std::string>> AllGather(std::string_view own) override {
    const uint64_t own_length = own.size();
    ABSL_ASSIGN_OR_RETURN(
        const std::string packed,
        gpu_.AllGather(communicator_, size_,
                       {reinterpret_cast<const char*>(&own_length), sizeof(own_length)}));
    std::vector<uint64_t> lengths(size_);
    std::memcpy(lengths.data(), packed.data(), packed.size());
    std::string padded(own);
    padded.resize(std::ranges::max(lengths));
    ABSL_ASSIGN_OR_RETURN(const std::string all, gpu_.AllGather(communicator_, size_, padded));
    std::vector<std::string> parts(size_);
    for (size_t r = 0; r < parts.size(); ++r) parts[r] = all.substr(r * padded.size(), lengths[r]);
    return parts;
  }

  // Only its owner may poll the communicator from another thread.
  absl::Status status() const override { return absl::OkStatus(); }

 private:
  const Gpu& gpu_;
  ncclComm_t communicator_;
  int64_t size_;
};

absl::StatusOr<CallersGpu::Membership> Gpu::Join(void* communicator) const {
  ABSL_RETURN_IF_ERROR(nccl::LoadLibraryInUse());
  auto* handle = static_cast<ncclComm_t>(communicator);
  int rank = 0;
  int size = 0;
  ABSL_RETURN_IF_ERROR(APCC_NCCL_STATUS(ncclCommUserRank, handle, &rank));
  ABSL_RETURN_IF_ERROR(APCC_NCCL_STATUS(ncclCommCount, handle, &size));
  return Membership{rank, size, std::make_unique<NcclPeers>(*this, handle, size)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<CallersGpu>> CallersGpu::Open(int device, void* stream) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Device> opened, Device::Open(device));
  return std::make_unique<Gpu>(std::move(opened), static_cast<CUstream>(stream));
}

}  // namespace apcc::cuda
