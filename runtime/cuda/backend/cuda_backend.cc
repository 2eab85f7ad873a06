#include "runtime/cuda/backend/cuda_backend.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/cuda/backend/kernel_tasks.h"
#include "runtime/cuda/backend/prefetcher.h"
#include "runtime/cuda/backend/streams.h"
#include "runtime/cuda/backend/worker.h"

namespace apcc::cuda {
namespace {

// A Load copies what the host makes as it goes, which a graph cannot repeat.
bool CanCapture(Streams::Commands commands) {
  return std::ranges::none_of(commands, [](const runtime::Command& command) {
    return std::holds_alternative<plan::Load>(command.instruction->operation);
  });
}

class CudaBackend final : public runtime::Backend {
 public:
  CudaBackend(const plan::RankProgram& program, std::shared_ptr<Device> device, DeviceMemory arena,
              std::unique_ptr<Streams> streams, const Options& options)
      : device_(std::move(device)),
        options_(options),
        arena_(std::move(arena)),
        kernels_(program, *device_),
        streams_(std::move(streams)),
        worker_([this] { Run(); }) {}

  ~CudaBackend() override {
    // A stream that is being captured cannot be waited for.
    worker_.Join(absl::InfiniteDuration());
    // For the members' destructors.
    device_->MakeCurrent().IgnoreError();
    streams_->Synchronize().IgnoreError();
  }

  std::byte* arena() const override { return arena_.get(); }

  absl::Status Write(std::byte* destination, std::string_view source,
                     runtime::StreamHandle stream) override {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    return streams_->uploader().Write(
        destination, source, stream != nullptr ? static_cast<CUstream>(stream) : streams_->first());
  }

  absl::Status Read(const std::byte* source, absl::Span<char> destination) const override {
    if (destination.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_RETURN_IF_ERROR(streams_->uploader().Flush());
    APCC_CU(cuMemcpyDtoHAsync, destination.data(), DevicePointer(source), destination.size(),
            streams_->first());
    return APCC_CU_STATUS(cuStreamSynchronize, streams_->first());
  }

  absl::StatusOr<bool> ReserveAhead(int64_t bytes) override {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_ASSIGN_OR_RETURN(prefetcher_, Prefetcher::Create(bytes));
    return true;
  }

  absl::Status WriteAhead(std::byte* destination, std::string_view source) override {
    if (prefetcher_ == nullptr) return Backend::WriteAhead(destination, source);
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    return prefetcher_->Write(destination, source);
  }

  absl::StatusOr<std::unique_ptr<runtime::Task>> PrepareKernel(
      const plan::Instruction& instruction) override {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    return kernels_.Prepare(instruction);
  }

  absl::Status FinishPreparing() override {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_RETURN_IF_ERROR(kernels_.Allocate(options_.poison_memory ? streams_->first() : nullptr));
    return device_->jit().Load();
  }

  std::vector<std::string> warnings() const override { return device_->warnings(); }

  void Launch(absl::Span<const runtime::Command> commands, bool repeat) override {
    commands_ = commands;
    repeat_ = repeat;
    is_timed_ = std::exchange(times_next_launch_, false);
    finished_ = commands.empty();
    streams_->progress().Reset();
    if (Check({DeliverWrites()}) && !finished_) worker_.Start();
  }

  absl::Status TimeNextLaunch(absl::Span<const runtime::Command> commands) override {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_ASSIGN_OR_RETURN(Timer timer, Timer::Create(commands));
    timer_ = std::make_unique<Timer>(std::move(timer));
    times_next_launch_ = true;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<runtime::TaskTime>> ReadTimes() const override {
    if (timer_ == nullptr) return std::vector<runtime::TaskTime>();
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    return timer_->Read();
  }

  bool Join(absl::Duration limit) override {
    // Whoever waits has written all that it will, so the rest of the next batch can go.
    if (prefetcher_ != nullptr && Check({device_->MakeCurrent()})) Check({prefetcher_->Flush()});
    return worker_.Join(limit);
  }

  runtime::StreamState Poll(int stream) const override {
    const std::scoped_lock lock(mutex_);
    if (failure_ && failure_->stream == stream) return failure_->state;
    return {finished_ ? std::ssize(commands_) : streams_->progress().Next(commands_, stream)};
  }

  void Abort() override {
    device_->MakeCurrent().IgnoreError();
    streams_->Abort();
  }

 private:
  struct Failure {
    int stream = 0;
    runtime::StreamState state;
  };

  absl::Status DeliverWrites() {
    ABSL_RETURN_IF_ERROR(device_->MakeCurrent());
    ABSL_RETURN_IF_ERROR(streams_->uploader().Flush());
    return prefetcher_ != nullptr ? prefetcher_->Deliver(streams_->first()) : absl::OkStatus();
  }

  // The worker's job.
  void Run() {
    if (!Check({device_->MakeCurrent()})) return;
    const bool issued = Check(streams_->Issue(commands_, is_timed_ ? timer_.get() : nullptr));
    if (!Check({streams_->Synchronize()}) || !issued || !Check(FirstFault())) return;
    // Not before one run, in which NCCL has connected its peers and the libraries have loaded.
    if (repeat_ && options_.graphs && !streams_->HasGraph(commands_) && CanCapture(commands_) &&
        !Check(streams_->Capture(commands_))) {
      return;
    }
    finished_ = true;
  }

  Streams::Outcome FirstFault() const {
    if (!kernels_.AnyFault()) return {};
    for (int64_t i = 0; i < std::ssize(commands_); ++i) {
      absl::Status status = kernels_.FaultOf(*commands_[i].instruction);
      if (!status.ok()) return {std::move(status), i};
    }
    return {};
  }

  // Keeps the first failure for Poll, and tells whether `outcome` is none.
  bool Check(const Streams::Outcome& outcome) {
    if (outcome.status.ok()) return true;
    const std::scoped_lock lock(mutex_);
    if (failure_ || commands_.empty()) return false;
    if (outcome.command) {
      failure_ = {commands_[*outcome.command].stream, {*outcome.command, outcome.status}};
      return false;
    }
    // The GPU reports its errors late, and does not say whose they are.
    const int64_t next =
        std::min(streams_->progress().Next(commands_, 0), std::ssize(commands_) - 1);
    failure_ = {0,
                {next,
                 {outcome.status.code(),
                  absl::StrCat("here or in a later instruction, ", outcome.status.message())}}};
    return false;
  }

  std::shared_ptr<Device> device_;
  Options options_;
  DeviceMemory arena_;
  KernelTasks kernels_;
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<Prefetcher> prefetcher_;
  std::unique_ptr<Timer> timer_;
  bool times_next_launch_ = false;

  Streams::Commands commands_;
  bool repeat_ = false;
  bool is_timed_ = false;
  std::atomic<bool> finished_ = true;
  mutable std::mutex mutex_;
  std::optional<Failure> failure_;
  Worker worker_;
};

absl::StatusOr<DeviceMemory> AllocateArena(const plan::RankProgram& program, const Device& device) {
  absl::StatusOr<DeviceMemory> arena = AllocateDeviceMemory(program.arena_bytes);
  if (!absl::IsResourceExhausted(arena.status())) return arena;
  size_t free = 0;
  size_t total = 0;
  APCC_CU(cuMemGetInfo, &free, &total);
  return absl::ResourceExhaustedError(absl::StrFormat(
      "rank %d needs %.2f GiB, but GPU %d (%s) has %.2f GiB free; compile for more ranks or a "
      "smaller batch",
      program.rank, program.arena_bytes * 0x1p-30, device.ordinal(), device.properties().name,
      free * 0x1p-30));
}

}  // namespace

absl::StatusOr<std::unique_ptr<runtime::Backend>> CreateBackend(const plan::RankProgram& program,
                                                                std::shared_ptr<Device> device,
                                                                const Options& options) {
  ABSL_RETURN_IF_ERROR(device->MakeCurrent());
  ABSL_ASSIGN_OR_RETURN(DeviceMemory arena, AllocateArena(program, *device));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Streams> streams,
                        Streams::Create(*device, program.streams));
  if (options.poison_memory && arena != nullptr) {
    APCC_CU(cuMemsetD8Async, DevicePointer(arena.get()), 0xff, program.arena_bytes,
            streams->first());
  }
  return std::make_unique<CudaBackend>(program, std::move(device), std::move(arena),
                                       std::move(streams), options);
}

}  // namespace apcc::cuda
