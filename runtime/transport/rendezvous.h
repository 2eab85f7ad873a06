// A place where a fixed set of threads meet again and again, and show each other their memory.
#ifndef APCC_RUNTIME_TRANSPORT_RENDEZVOUS_H_
#define APCC_RUNTIME_TRANSPORT_RENDEZVOUS_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "runtime/task.h"

namespace apcc::runtime {

// Waiting threads sleep.
class Rendezvous {
 public:
  struct Post {
    const Operands* operands = nullptr;
    // In bytes.
    int64_t offset = 0;
  };
  struct Arrival {
    uint64_t round = 0;
    // The last member to arrive must call Release.
    bool last = false;
  };

  explicit Rendezvous(size_t members) : posts_(members) {}

  // A member writes its post before it arrives. It may be read once all have arrived.
  Post& post(size_t member) { return posts_[member]; }

  // Never blocks.
  Arrival Arrive();
  // Ends the round.
  void Release();
  // Blocks until the round has ended. Fails after Abort.
  absl::Status Await(uint64_t round);
  // A whole round in which nothing else happens.
  absl::Status Barrier();

  void Abort();

 private:
  std::vector<Post> posts_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t arrived_ = 0;
  uint64_t round_ = 0;
  bool aborted_ = false;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TRANSPORT_RENDEZVOUS_H_
