// One rank's communicator, as the host sees it. What NCCL does on threads of its own happens here
// only when the caller polls, so a caller that does not poll finds nothing enqueued.
#ifndef APCC_TESTS_CUDA_DOUBLES_NCCL_COMMUNICATOR_H_
#define APCC_TESTS_CUDA_DOUBLES_NCCL_COMMUNICATOR_H_

#include <cuda.h>
#include <nccl.h>

#include <cstdint>
#include <memory>
#include <string>

#include "tests/cuda/doubles/nccl/launch.h"
#include "tests/cuda/doubles/nccl/operation.h"

namespace apcc::doubles::nccl {

// Of the whole process, as NCCL's is.
const std::string& LastError();

// Only one thread at a time may use any of them.
class Communicator {
 public:
  // Starts to join, with the current device.
  Communicator(const ncclUniqueId& id, int rank, int ranks, bool blocking);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  bool blocking() const { return blocking_; }
  const Endpoint& endpoint() const { return *endpoint_; }
  // Whether a group has ended, and is not enqueued yet.
  bool IsLaunching() const {
    return in_progress_ && error_ == ncclSuccess && !group_.operations.empty();
  }

  // These two give its error, if it has one, and take effect at the next EndGroup.
  ncclResult_t Add(Operation operation, CUstream stream);
  ncclResult_t Finalize();
  void EndGroup();

  // Goes on with what is in progress, and gives what ncclCommGetAsyncError does.
  ncclResult_t Poll();
  void CheckCanBeDestroyed() const;
  void Abort();
  // As if the network had failed.
  void Break() { Fail(ncclRemoteError, "the connection was broken on purpose"); }

 private:
  enum class Phase : uint8_t { kJoining, kOpen, kFinalizing, kFinalized };

  void CheckIsOpen(const std::string& use) const;
  // Each tells whether it has finished.
  bool Join();
  bool LaunchGroup();
  bool Quiesce() const;
  void LookForLostPeers();
  void Fail(ncclResult_t error, std::string text);
  Member& own() const { return endpoint_->fabric->member(rank_); }

  const std::shared_ptr<Endpoint> endpoint_ = std::make_shared<Endpoint>();
  const int rank_;
  const int ranks_;
  const bool blocking_;
  CUcontext context_ = nullptr;
  Phase phase_ = Phase::kJoining;
  ncclResult_t error_ = ncclSuccess;

  Group group_;
  CUstream stream_ = nullptr;
  // From the end of a group until a poll has said ncclSuccess.
  bool in_progress_ = false;
  int idle_polls_ = 0;
};

}  // namespace apcc::doubles::nccl

#endif  // APCC_TESTS_CUDA_DOUBLES_NCCL_COMMUNICATOR_H_
