// A rank's CUDA streams, and how a list of commands goes onto them: one by one, or as a graph.
//
// A list starts and ends on stream 0. So what that stream was given before precedes all of the
// list, and waiting for it waits for all.
#ifndef APCC_RUNTIME_CUDA_BACKEND_STREAMS_H_
#define APCC_RUNTIME_CUDA_BACKEND_STREAMS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backend.h"
#include "runtime/cuda/backend/progress.h"
#include "runtime/cuda/backend/timer.h"
#include "runtime/cuda/backend/uploader.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/resources.h"

namespace apcc::cuda {

// One thread at a time uses it, but any may Abort or ask for progress.
class Streams {
 public:
  using Commands = absl::Span<const runtime::Command>;

  struct Outcome {
    absl::Status status;
    // The command that could not be issued, if the failure is one's.
    std::optional<int64_t> command;
  };

  static absl::StatusOr<std::unique_ptr<Streams>> Create(Device& device, int count);

  CUstream first() const { return streams_.front().get(); }
  Progress& progress() { return progress_; }
  // What a task writes to it is flushed when the task has been issued.
  Uploader& uploader() { return uploader_; }

  // Launches the list's graph, if one has been captured. With a `timer`, it goes one by one.
  Outcome Issue(Commands commands, const Timer* timer = nullptr);
  // Runs nothing.
  Outcome Capture(Commands commands);
  bool HasGraph(Commands commands) const { return graphs_.contains(commands.data()); }
  // Of every stream, since a list that failed has not joined them.
  absl::Status Synchronize() const;

  // Nothing more is issued, and the graphs go as soon as no call uses one.
  void Abort();

 private:
  explicit Streams(Progress progress) : progress_(std::move(progress)) {}

  Outcome IssueEach(Commands commands, const Timer* timer);
  absl::Status IssueCommand(Commands commands, int64_t index, const Timer* timer);
  absl::Status CreateEvents(Commands commands);
  absl::Status Instantiate(Commands commands, const Graph& graph);
  // Calls `use` with the graphs locked.
  absl::Status WithGraphs(absl::FunctionRef<absl::Status()> use);
  // They must be locked. The entries stay, since HasGraph reads them without the lock.
  void DestroyGraphs();

  std::vector<Stream> streams_;
  // For forking and joining.
  Event link_;
  // By index in the list. Null for a command that has never signalled.
  std::vector<Event> events_;
  Progress progress_;
  Uploader uploader_;

  std::atomic<bool> aborted_ = false;
  std::mutex graph_mutex_;
  // By the first command of a list.
  std::map<const runtime::Command*, GraphExec> graphs_;
};

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_BACKEND_STREAMS_H_
