#include "runtime/cpu/backend/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "runtime/cpu/backend/pages.h"
#include "runtime/cpu/backend/streams.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {
namespace {

// Spreads the seeds of ranks far apart, so that seeds 1, 2, 3 share no delays.
constexpr uint64_t kRankSeedStride = 0x9e3779b97f4a7c15;

void Poison(const Pages& pages) { std::memset(pages.data(), 0xff, pages.size()); }

// What the kernels of one stream share. Streams run at the same time, so each has its own.
struct Workspace {
  explicit Workspace(int threads) : pool(threads) {}

  ThreadPool pool;
  Pages scratch;
};

class KernelTask final : public runtime::Task {
 public:
  KernelTask(std::unique_ptr<Kernel> kernel, Workspace& workspace)
      : kernel_(std::move(kernel)), workspace_(workspace) {}

  absl::Status Issue(const runtime::Operands& operands, runtime::StreamHandle /*stream*/) override {
    return kernel_->Run(
        {operands.inputs, operands.outputs, workspace_.scratch.data(), &workspace_.pool});
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  Workspace& workspace_;
};

class CpuBackend final : public runtime::Backend {
 public:
  CpuBackend(Pages arena, int streams, const BackendOptions& options,
             std::optional<uint64_t> delay_seed)
      : arena_(std::move(arena)),
        threads_(options.threads),
        poison_memory_(options.poison_memory),
        workspaces_(streams),
        streams_(streams, delay_seed) {}

  std::byte* arena() const override { return arena_.data(); }

  absl::Status Write(std::byte* destination, std::string_view source,
                     runtime::StreamHandle /*stream*/) override {
    std::ranges::copy(source, reinterpret_cast<char*>(destination));
    return absl::OkStatus();
  }

  absl::Status Read(const std::byte* source, absl::Span<char> destination) const override {
    std::copy_n(reinterpret_cast<const char*>(source), destination.size(), destination.data());
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<runtime::Task>> PrepareKernel(
      const plan::Instruction& instruction) override {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel,
                          cpu::PrepareKernel(instruction, threads_));
    std::unique_ptr<Workspace>& workspace = workspaces_[instruction.stream];
    if (workspace == nullptr) workspace = std::make_unique<Workspace>(threads_);
    if (kernel->scratch_bytes() > workspace->scratch.size()) {
      ABSL_ASSIGN_OR_RETURN(workspace->scratch, Pages::Allocate(kernel->scratch_bytes()));
      if (poison_memory_) Poison(workspace->scratch);
    }
    return std::make_unique<KernelTask>(std::move(kernel), *workspace);
  }

  void Launch(absl::Span<const runtime::Command> commands, bool /*repeat*/) override {
    streams_.Launch(commands);
  }
  absl::Status TimeNextLaunch(absl::Span<const runtime::Command> commands) override {
    streams_.TimeNextLaunch(commands);
    return absl::OkStatus();
  }
  absl::StatusOr<std::vector<runtime::TaskTime>> ReadTimes() const override {
    return streams_.times();
  }
  bool Join(absl::Duration limit) override { return streams_.Join(limit); }
  runtime::StreamState Poll(int stream) const override { return streams_.Poll(stream); }
  void Abort() override { streams_.Abort(); }

 private:
  Pages arena_;
  int threads_;
  bool poison_memory_;
  // Null for a stream that has no kernel.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  Streams streams_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<runtime::Backend>> CreateBackend(const plan::RankProgram& program,
                                                                const BackendOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Pages arena, Pages::Allocate(program.arena_bytes));
  if (options.poison_memory) Poison(arena);
  std::optional<uint64_t> delay_seed = options.stream_delay_seed;
  if (delay_seed) *delay_seed += program.rank * kRankSeedStride;
  return std::make_unique<CpuBackend>(std::move(arena), program.streams, options, delay_seed);
}

}  // namespace apcc::cpu
