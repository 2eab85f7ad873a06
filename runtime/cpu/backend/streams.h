// One rank's streams on the CPU: a thread each, which sleeps while it waits.
#ifndef APCC_RUNTIME_CPU_BACKEND_STREAMS_H_
#define APCC_RUNTIME_CPU_BACKEND_STREAMS_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runtime/backend.h"

namespace apcc::cpu {

// The methods are those of runtime::Backend.
class Streams {
 public:
  // With a `delay_seed`, each stream sleeps for a random short time before some of its tasks.
  Streams(int count, std::optional<uint64_t> delay_seed);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  void Launch(absl::Span<const runtime::Command> commands);
  void TimeNextLaunch(absl::Span<const runtime::Command> commands);
  const std::vector<runtime::TaskTime>& times() const { return times_; }
  bool Join(absl::Duration limit);
  runtime::StreamState Poll(int stream) const;
  void Abort();

 private:
  struct Stream {
    // As in StreamState. A command's event has fired once this has passed it.
    std::atomic<int64_t> next = 0;
    absl::Status status;
    bool busy = false;
    std::optional<std::mt19937> delays;
    std::thread thread;
  };

  void Serve(int stream);
  absl::Status RunCommands(int stream);
  absl::Status RunTask(int64_t index);
  // Returns early on an abort.
  void AwaitCommand(int64_t index);
  // The stream's first command at or after `index`, or the list's size.
  int64_t NextCommand(int stream, int64_t index) const;

  std::vector<Stream> streams_;
  absl::Span<const runtime::Command> commands_;

  bool times_next_launch_ = false;
  // When the present launch began, if it is timed.
  std::optional<std::chrono::steady_clock::time_point> origin_;
  std::vector<runtime::TaskTime> times_;

  // Guards `status`, `busy` and `stopping_`.
  mutable std::mutex mutex_;
  std::condition_variable launched_;
  std::condition_variable signalled_;
  std::condition_variable finished_;
  std::atomic<bool> aborted_ = false;
  bool stopping_ = false;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_BACKEND_STREAMS_H_
