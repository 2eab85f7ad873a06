#include "runtime/transport/rendezvous.h"

namespace apcc::runtime {

Rendezvous::Arrival Rendezvous::Arrive() {
  const std::scoped_lock lock(mutex_);
  // After an abort, a member that came earlier may have left, and its post with it.
  return {round_, !aborted_ && ++arrived_ == posts_.size()};
}

void Rendezvous::Release() {
  {
    const std::scoped_lock lock(mutex_);
    arrived_ = 0;
    ++round_;
  }
  changed_.notify_all();
}

absl::Status Rendezvous::Await(uint64_t round) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return round_ != round || aborted_; });
  return aborted_ ? absl::CancelledError("the collective was aborted") : absl::OkStatus();
}

absl::Status Rendezvous::Barrier() {
  const Arrival arrival = Arrive();
  if (arrival.last) Release();
  return Await(arrival.round);
}

void Rendezvous::Abort() {
  {
    const std::scoped_lock lock(mutex_);
    aborted_ = true;
  }
  changed_.notify_all();
}

}  // namespace apcc::runtime
