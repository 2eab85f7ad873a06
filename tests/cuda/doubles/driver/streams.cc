// Streams and events.
#include "tests/cuda/doubles/driver/streams.h"

#include <algorithm>
#include <chrono>

// apcc asks for the name that older drivers have too.
#undef cuEventElapsedTime

namespace apcc::doubles {
namespace {

// What its stream had been given when it was last recorded.
struct Event {
  JobPtr job;
  std::shared_ptr<Capture> capture;
  std::vector<int> frontier;
  bool keeps_time = false;
  // Set when `job` runs, if it keeps time.
  std::shared_ptr<std::chrono::steady_clock::time_point> fired;
};

auto& streams = *new Handles<CUstream, Stream>("stream");
auto& events = *new Handles<CUevent, Event>("event");

const JobPtr& JobToAwait(const Call& call, CUstream handle) {
  const Stream& stream = GetStream(call, handle);
  call.Require(stream.capture == nullptr, "the stream is being captured");
  ForbidDuringCapture(call);
  return stream.last;
}

const JobPtr& JobToAwait(const Call& call, CUevent handle) {
  const Event& event = *events.OfAnyDevice(call, handle);
  call.Require(event.capture == nullptr, "the event was last recorded in a capture");
  ForbidDuringCapture(call);
  return event.job;
}

void FollowCaptured(const Call& call, Stream& stream, const Event& event) {
  call.Require(!event.capture->streams.empty(),
               "the event was last recorded in a capture that has ended");
  if (stream.capture == nullptr) {
    stream.capture = event.capture;
    stream.capture->streams.push_back(&stream);
  }
  call.Require(stream.capture == event.capture, "the wait would merge two captures");
  for (const int node : event.frontier) {
    if (std::ranges::count(stream.frontier, node) == 0) stream.frontier.push_back(node);
  }
}

}  // namespace

Stream& GetStream(const Call& call, CUstream stream) {
  call.Require(stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD,
               "the default stream is not ordered with apcc's, which are non-blocking");
  return *streams.Get(call, stream);
}

CUresult Push(const Call& call, Stream& stream, Work work) {
  if (call.result() != CUDA_SUCCESS) return call.result();
  ++call.device().counters.enqueued;
  auto shared = std::make_shared<const Work>(std::move(work));
  if (stream.capture == nullptr) {
    if (IsDone(stream.last)) stream.priority = Random();
    stream.last = Submit(call, std::move(shared), {stream.last}, stream.priority);
    return CUDA_SUCCESS;
  }
  std::vector<Graph::Node>& nodes = stream.capture->graph.nodes;
  const std::vector<Stream*>& members = stream.capture->streams;
  nodes.push_back({std::move(shared), std::move(stream.frontier),
                   static_cast<int>(std::ranges::find(members, &stream) - members.begin())});
  stream.frontier = {static_cast<int>(nodes.size()) - 1};
  return CUDA_SUCCESS;
}

std::vector<std::shared_ptr<Capture>>& Captures() {
  static auto& captures = *new std::vector<std::shared_ptr<Capture>>();
  return captures;
}

void ForbidDuringCapture(const Call& call) {
  for (const std::shared_ptr<Capture>& capture : Captures()) {
    if (capture->thread == std::this_thread::get_id()) {
      call.Require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED,
                   "this is forbidden while the thread captures a stream");
    } else {
      call.Require(capture->mode != CU_STREAM_CAPTURE_MODE_GLOBAL,
                   "this is forbidden while another thread captures in global mode");
    }
  }
}

bool IsCapturing(CUstream stream) {
  const Call call(__func__);
  return GetStream(call, stream).capture != nullptr;
}

void CheckNotCapturing(const char* function) { ForbidDuringCapture(Call(function)); }

void EnqueueWaiting(CUstream stream, std::function<Attempt()> start) {
  const Call call("a library's launch");
  Stream& target = GetStream(call, stream);
  if (call.result() == CUDA_SUCCESS) Push(call, target, {std::move(start)});
}

void Enqueue(CUstream stream, std::function<void()> work) {
  EnqueueWaiting(stream, AtOnce(std::move(work)));
}

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* phStream, unsigned flags, int /*priority*/) {
  const Call call(__func__);
  call.Require(flags == CU_STREAM_NON_BLOCKING, "the double has only non-blocking streams");
  if (call.result() != CUDA_SUCCESS) return call.result();
  *phStream = streams.Add(call, std::make_shared<Stream>(Stream{.priority = Random()}));
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  const Call call(__func__);
  call.Require(streams.Remove(call, hStream)->capture == nullptr, "the stream is being captured");
  return call.result();
}

CUresult cuStreamSynchronize(CUstream hStream) {
  Call call(__func__);
  return Await(call, JobToAwait(call, hStream));
}

CUresult cuStreamQuery(CUstream hStream) {
  const Call call(__func__);
  return Query(call, JobToAwait(call, hStream));
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
  const Call call(__func__);
  call.Require(Flags == CU_EVENT_WAIT_DEFAULT, "the double has no external events");
  Stream& stream = GetStream(call, hStream);
  const Event& event = *events.OfAnyDevice(call, hEvent);
  if (event.capture != nullptr) {
    FollowCaptured(call, stream, event);
  } else if (event.job != nullptr) {
    call.Require(stream.capture == nullptr,
                 "a captured stream cannot wait for an event from outside the capture");
    if (IsDone(stream.last)) stream.priority = Random();
    stream.last = Submit(call, nullptr, {stream.last, event.job}, 0);
  }
  return call.result();
}

CUresult cuEventCreate(CUevent* phEvent, unsigned Flags) {
  const Call call(__func__);
  call.Require((Flags & ~(CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC)) == 0,
               "the double does not know these flags");
  if (call.result() != CUDA_SUCCESS) return call.result();
  *phEvent = events.Add(
      call, std::make_shared<Event>(Event{.keeps_time = (Flags & CU_EVENT_DISABLE_TIMING) == 0}));
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  const Call call(__func__);
  events.Remove(call, hEvent);
  return call.result();
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  const Call call(__func__);
  Stream& stream = GetStream(call, hStream);
  Event& event = *events.Get(call, hEvent);
  if (event.keeps_time) {
    call.Require(stream.capture == nullptr, "the double keeps no time in a capture");
    event.fired = std::make_shared<std::chrono::steady_clock::time_point>();
    Push(call, stream,
         {AtOnce([fired = event.fired] { *fired = std::chrono::steady_clock::now(); })});
    event.job = stream.last;
  } else if (stream.capture != nullptr) {
    event = {.capture = stream.capture, .frontier = stream.frontier};
  } else {
    event = {.job = Submit(call, nullptr, {stream.last}, 0)};
  }
  return call.result();
}

CUresult cuEventSynchronize(CUevent hEvent) {
  Call call(__func__);
  return Await(call, JobToAwait(call, hEvent));
}

CUresult cuEventElapsedTime(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  const Call call(__func__);
  const Event& start = *events.Get(call, hStart);
  const Event& end = *events.Get(call, hEnd);
  call.Require(start.fired != nullptr && end.fired != nullptr,
               "both events must keep time, and have been recorded");
  if (call.result() != CUDA_SUCCESS) return call.result();
  if (!IsDone(start.job) || !IsDone(end.job)) return CUDA_ERROR_NOT_READY;
  *pMilliseconds = std::chrono::duration<float, std::milli>(*end.fired - *start.fired).count();
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace apcc::doubles
