#include "runtime/cpu/backend/streams.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/status/status_macros.h"

namespace apcc::cpu {
namespace {

// Rare long delays reorder more than frequent short ones, which even out.
void SleepAtRandom(std::mt19937& random) {
  if (random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 1000));
}

}  // namespace

Streams::Streams(int count, std::optional<uint64_t> delay_seed) : streams_(count) {
  for (int index = 0; index < count; ++index) {
    Stream& stream = streams_[index];
    if (delay_seed) {
      std::seed_seq seeds{*delay_seed, *delay_seed >> 32, static_cast<uint64_t>(index)};
      stream.delays.emplace(seeds);
    }
    stream.thread = std::thread([this, index] { Serve(index); });
  }
}

Streams::~Streams() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  launched_.notify_all();
  for (Stream& stream : streams_) stream.thread.join();
}

void Streams::Launch(absl::Span<const runtime::Command> commands) {
  {
    const std::scoped_lock lock(mutex_);
    commands_ = commands;
    origin_.reset();
    if (std::exchange(times_next_launch_, false)) origin_ = std::chrono::steady_clock::now();
    for (int index = 0; index < std::ssize(streams_); ++index) {
      Stream& stream = streams_[index];
      stream.next = NextCommand(index, 0);
      stream.busy = stream.next < std::ssize(commands);
    }
  }
  launched_.notify_all();
}

void Streams::TimeNextLaunch(absl::Span<const runtime::Command> commands) {
  times_.assign(commands.size(), {});
  times_next_launch_ = true;
}

bool Streams::Join(absl::Duration limit) {
  std::unique_lock lock(mutex_);
  return finished_.wait_for(lock, absl::ToChronoNanoseconds(limit),
                            [&] { return std::ranges::none_of(streams_, &Stream::busy); });
}

runtime::StreamState Streams::Poll(int stream) const {
  const std::scoped_lock lock(mutex_);
  return {streams_[stream].next, streams_[stream].status};
}

void Streams::Abort() {
  {
    const std::scoped_lock lock(mutex_);
    aborted_ = true;
  }
  signalled_.notify_all();
}

void Streams::Serve(int stream) {
  Stream& self = streams_[stream];
  std::unique_lock lock(mutex_);
  while (true) {
    launched_.wait(lock, [&] { return self.busy || stopping_; });
    if (stopping_) return;
    lock.unlock();
    absl::Status status = RunCommands(stream);
    lock.lock();
    self.status = std::move(status);
    self.busy = false;
    finished_.notify_all();
  }
}

absl::Status Streams::RunCommands(int stream) {
  Stream& self = streams_[stream];
  while (self.next < std::ssize(commands_)) {
    const runtime::Command& command = commands_[self.next];
    if (command.wait_for) AwaitCommand(*command.wait_for);
    if (aborted_) return absl::CancelledError("the stream was aborted");
    if (command.task != nullptr) {
      if (self.delays) SleepAtRandom(*self.delays);
      ABSL_RETURN_IF_ERROR(RunTask(self.next));
    }
    self.next = NextCommand(stream, self.next + 1);
    if (command.signals) {
      const std::scoped_lock lock(mutex_);
      signalled_.notify_all();
    }
  }
  return absl::OkStatus();
}

absl::Status Streams::RunTask(int64_t index) {
  const runtime::Command& command = commands_[index];
  if (!origin_) return command.task->Issue(*command.operands, nullptr);
  const auto now = [origin = *origin_] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin).count();
  };
  times_[index].start = now();
  absl::Status status = command.task->Issue(*command.operands, nullptr);
  times_[index].finish = now();
  return status;
}

void Streams::AwaitCommand(int64_t index) {
  const Stream& other = streams_[commands_[index].stream];
  std::unique_lock lock(mutex_);
  signalled_.wait(lock, [&] { return other.next > index || aborted_; });
}

int64_t Streams::NextCommand(int stream, int64_t index) const {
  while (index < std::ssize(commands_) && commands_[index].stream != stream) ++index;
  return index;
}

}  // namespace apcc::cpu
