// What the executor needs of one rank's device: memory, kernels, and streams ordered by events.
//
// Work arrives as a list of commands in the schedule's order. Every step launches the same list,
// and every evaluation another, so a back end may walk a list each time or capture it once.
#ifndef APCC_RUNTIME_BACKEND_H_
#define APCC_RUNTIME_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "ir/plan/rank_program.h"
#include "runtime/task.h"

namespace apcc::runtime {

// On its stream, a command waits for an event, issues a task and fires an event, each if it has
// one.
struct Command {
  int stream = 0;
  // The index of an earlier command that `signals`.
  std::optional<int64_t> wait_for;
  Task* task = nullptr;
  const Operands* operands = nullptr;
  // Whether a later command waits for this one.
  bool signals = false;
  // Names the command in errors.
  const plan::Instruction* instruction = nullptr;
};

struct StreamState {
  // The index of the stream's first command not known to have finished, or the list's size.
  int64_t next = 0;
  // Why the stream stopped at that command, if it did.
  absl::Status status;
};

// When a command's task ran, in seconds from the launch. A collective's includes its wait for
// peers.
struct TaskTime {
  double start = 0;
  double finish = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // The rank's memory. The host reaches it only through Write and Read.
  virtual std::byte* arena() const = 0;
  // Between launches, `stream` is null. During one, only a task may write, on its own stream.
  // `source` may be reused at once.
  virtual absl::Status Write(std::byte* destination, std::string_view source,
                             StreamHandle stream) = 0;
  // Only between launches.
  virtual absl::Status Read(const std::byte* source, absl::Span<char> destination) const = 0;

  // Makes room for WriteAhead to hold this many bytes. False if the back end has no use for it.
  virtual absl::StatusOr<bool> ReserveAhead(int64_t bytes) { return false; }
  // A write that takes effect when the next launch starts. It may be made during a launch, so that
  // the next batch travels while this one is computed. `source` may be reused at once.
  virtual absl::Status WriteAhead(std::byte* destination, std::string_view source) {
    return absl::FailedPreconditionError("no room is reserved to write ahead");
  }

  // For any instruction other than Wait, Load and Collective. The task must not outlive this.
  virtual absl::StatusOr<std::unique_ptr<Task>> PrepareKernel(
      const plan::Instruction& instruction) = 0;

  // Finishes what preparing tasks has put off, such as compiling. Call it before the first launch.
  virtual absl::Status FinishPreparing() { return absl::OkStatus(); }
  // What makes the rank slower than it could be.
  virtual std::vector<std::string> warnings() const { return {}; }

  // Starts the commands and returns. If they `repeat`, the list will be launched again, and must
  // last unchanged until Abort; else it must last until Join succeeds. Each stream runs its own in
  // order, and nothing but their waits orders two streams.
  virtual void Launch(absl::Span<const Command> commands, bool repeat) = 0;
  // Has the next launch, which must be of these commands, time its tasks. Only between launches.
  virtual absl::Status TimeNextLaunch(absl::Span<const Command> commands) = 0;
  // Of that launch, once it has finished: an entry for each command, which is 0 without a task.
  virtual absl::StatusOr<std::vector<TaskTime>> ReadTimes() const = 0;
  // Blocks for at most `limit`, and tells whether every stream has finished or stopped.
  virtual bool Join(absl::Duration limit) = 0;
  virtual StreamState Poll(int stream) const = 0;
  // Stops every stream, for good, at its wait or after its current task, and lets go of what it
  // has captured. Call it before the transport is aborted or destroyed.
  virtual void Abort() = 0;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_BACKEND_H_
