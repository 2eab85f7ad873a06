// A GPU, a stream and a communicator that belong to the program which embeds apcc. Needs none of
// NVIDIA's headers.
#ifndef APCC_RUNTIME_CUDA_CALLERS_GPU_H_
#define APCC_RUNTIME_CUDA_CALLERS_GPU_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/peers.h"

namespace apcc::cuda {

// Each call comes after what the stream has been given, and returns when it has finished.
class CallersGpu {
 public:
  struct Membership {
    int64_t rank = 0;
    int64_t size = 0;
    // It must not outlast the CallersGpu.
    std::unique_ptr<runtime::Peers> peers;
  };

  // Fails as the functions of ranks.h do.
  static absl::StatusOr<std::unique_ptr<CallersGpu>> Open(int device, void* stream);
  virtual ~CallersGpu() = default;

  virtual absl::Status Read(const void* source, absl::Span<char> destination) const = 0;
  virtual absl::Status Write(void* destination, std::string_view source) const = 0;
  // `communicator` is an ncclComm_t on this GPU.
  virtual absl::StatusOr<Membership> Join(void* communicator) const = 0;
};

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_CALLERS_GPU_H_
