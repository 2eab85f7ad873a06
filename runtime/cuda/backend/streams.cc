#include "runtime/cuda/backend/streams.h"

#include <algorithm>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"

namespace apcc::cuda {
namespace {

absl::Status Aborted() { return absl::CancelledError("the stream was aborted"); }

}  // namespace

absl::StatusOr<std::unique_ptr<Streams>> Streams::Create(Device& device, int count) {
  count = std::max(count, 1);
  ABSL_ASSIGN_OR_RETURN(Progress progress, Progress::Create(device, count));
  auto streams = absl::WrapUnique(new Streams(std::move(progress)));
  for (int i = 0; i < count; ++i) {
    // A collective that waits for a free multiprocessor holds up all its peers.
    ABSL_ASSIGN_OR_RETURN(streams->streams_.emplace_back(), CreateStream(/*urgent=*/i > 0));
  }
  ABSL_ASSIGN_OR_RETURN(streams->link_, CreateEvent());
  return streams;
}

Streams::Outcome Streams::Issue(Commands commands, const Timer* timer) {
  if (timer != nullptr || !HasGraph(commands)) return IssueEach(commands, timer);
  return {WithGraphs(
      [&] { return APCC_CU_STATUS(cuGraphLaunch, graphs_.at(commands.data()).get(), first()); })};
}

Streams::Outcome Streams::Capture(Commands commands) {
  // Other threads stay free to call the driver, as the one that prefetches does.
  Outcome outcome{
      APCC_CU_STATUS(cuStreamBeginCapture, first(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)};
  if (!outcome.status.ok()) return outcome;
  outcome = IssueEach(commands, /*timer=*/nullptr);
  CUgraph captured = nullptr;
  outcome.status.Update(APCC_CU_STATUS(cuStreamEndCapture, first(), &captured));
  const Graph graph(captured);
  if (outcome.status.ok())
    outcome.status = WithGraphs([&] { return Instantiate(commands, graph); });
  if (!outcome.status.ok() && !aborted_) {
    outcome.status = {outcome.status.code(),
                      absl::StrCat(outcome.status.message(),
                                   ", while capturing the step; --no-cuda-graph runs without")};
  }
  return outcome;
}

absl::Status Streams::Synchronize() const {
  absl::Status status;
  for (const Stream& stream : streams_)
    status.Update(APCC_CU_STATUS(cuStreamSynchronize, stream.get()));
  return status;
}

void Streams::Abort() {
  aborted_ = true;
  // A launch can block behind a collective that only the transport's abort will end.
  if (const std::unique_lock lock(graph_mutex_, std::try_to_lock); lock) DestroyGraphs();
}

Streams::Outcome Streams::IssueEach(Commands commands, const Timer* timer) {
  Outcome outcome{CreateEvents(commands)};
  if (timer != nullptr) outcome.status.Update(timer->MarkOrigin(first()));
  const absl::Span<const Stream> others = absl::MakeConstSpan(streams_).subspan(1);
  for (const Stream& other : others) outcome.status.Update(Order(first(), other.get(), link_));
  for (int64_t i = 0; i < std::ssize(commands) && outcome.status.ok(); ++i) {
    outcome.status = IssueCommand(commands, i, timer);
    if (!outcome.status.ok()) outcome.command = i;
  }
  for (const Stream& other : others) outcome.status.Update(Order(other.get(), first(), link_));
  return outcome;
}

absl::Status Streams::IssueCommand(Commands commands, int64_t index, const Timer* timer) {
  if (aborted_) return Aborted();
  const runtime::Command& command = commands[index];
  CUstream stream = streams_[command.stream].get();
  if (command.wait_for) APCC_CU(cuStreamWaitEvent, stream, events_[*command.wait_for].get(), 0);
  if (command.task != nullptr) {
    if (timer != nullptr) ABSL_RETURN_IF_ERROR(timer->MarkStart(index, stream));
    ABSL_RETURN_IF_ERROR(command.task->Issue(*command.operands, stream));
    ABSL_RETURN_IF_ERROR(uploader_.Flush());
    if (timer != nullptr) ABSL_RETURN_IF_ERROR(timer->MarkFinish(index, stream));
  }
  if (command.signals) APCC_CU(cuEventRecord, events_[index].get(), stream);
  return progress_.Mark(commands, index, stream);
}

absl::Status Streams::CreateEvents(Commands commands) {
  events_.resize(std::max(events_.size(), commands.size()));
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!commands[i].signals || events_[i] != nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(events_[i], CreateEvent());
  }
  return absl::OkStatus();
}

absl::Status Streams::Instantiate(Commands commands, const Graph& graph) {
  CUgraphExec instance = nullptr;
  // Else every kernel would take the priority of the stream that launches the graph.
  APCC_CU(cuGraphInstantiateWithFlags, &instance, graph.get(),
          CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  graphs_[commands.data()].reset(instance);
  return APCC_CU_STATUS(cuGraphUpload, instance, first());
}

absl::Status Streams::WithGraphs(absl::FunctionRef<absl::Status()> use) {
  std::unique_lock lock(graph_mutex_);
  absl::Status status = aborted_ ? Aborted() : use();
  lock.unlock();
  // Abort may have found the lock taken.
  if (aborted_) {
    lock.lock();
    DestroyGraphs();
  }
  return status;
}

void Streams::DestroyGraphs() {
  for (auto& [list, graph] : graphs_) graph.reset();
}

}  // namespace apcc::cuda
