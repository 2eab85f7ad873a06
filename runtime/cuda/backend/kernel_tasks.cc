#include "runtime/cuda/backend/kernel_tasks.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "absl/functional/overload.h"
#include "runtime/cuda/alignment.h"
#include "runtime/cuda/attention/attention.h"
#include "runtime/cuda/fused/fused.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/matmul/matmul.h"
#include "runtime/cuda/window/window.h"

namespace apcc::cuda {
namespace {

KernelOr PrepareKernel(const KernelRequest& request) {
  return std::visit<KernelOr>(
      absl::Overload{[&](const plan::Fused&) { return PrepareFused(request); },
                     [&](const plan::MatMul&) { return PrepareMatMul(request); },
                     [&](const plan::Gather&) { return PrepareGather(request); },
                     [&](const plan::ScatterAdd&) { return PrepareScatterAdd(request); },
                     [&](const plan::ScatterMax&) { return PrepareScatterMax(request); },
                     [&](const plan::RoutedMatMul&) { return PrepareRoutedMatMul(request); },
                     [&](const plan::RoutedOuter&) { return PrepareRoutedOuter(request); },
                     [&](const plan::TopK&) { return PrepareTopK(request); },
                     [&](const plan::Window&) { return PrepareWindow(request); },
                     [&](const plan::Attention&) { return PrepareAttention(request); },
                     [&](const plan::Scan&) { return PrepareScan(request); },
                     [&](const plan::Iota&) { return PrepareIota(request); },
                     [&](const plan::Reblock&) { return PrepareReblock(request); },
                     [](const auto&) {
                       return absl::InternalError("waits, loads and collectives have no kernel");
                     }},
      request.instruction.operation);
}

}  // namespace

class KernelTasks::KernelTask final : public runtime::Task {
 public:
  KernelTask(const KernelTasks& owner, const Kernel& kernel, int stream,
             std::optional<size_t> fault)
      : owner_(owner), kernel_(kernel), stream_(stream), fault_(fault) {}

  absl::Status Issue(const runtime::Operands& operands, runtime::StreamHandle stream) override {
    return kernel_.Enqueue(
        {operands.inputs, operands.outputs, owner_.scratch_[stream_].memory.get(),
         fault_ ? reinterpret_cast<Fault*>(owner_.faults_.device) + *fault_ : nullptr,
         static_cast<CUstream>(stream)});
  }

 private:
  const KernelTasks& owner_;
  const Kernel& kernel_;
  int stream_;
  std::optional<size_t> fault_;
};

KernelTasks::KernelTasks(const plan::RankProgram& program, Device& device)
    : device_(device), buffers_(program.buffers), scratch_(program.streams) {}

KernelTasks::~KernelTasks() = default;

absl::StatusOr<std::unique_ptr<runtime::Task>> KernelTasks::Prepare(
    const plan::Instruction& instruction) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> prepared,
                        PrepareKernel({instruction, device_, Alignments(instruction.inputs),
                                       Alignments(instruction.outputs)}));
  const Kernel& kernel = *kernels_.emplace_back(std::move(prepared));
  int64_t& needed = scratch_[instruction.stream].needed;
  needed = std::max(needed, kernel.scratch_bytes());
  std::optional<size_t> fault;
  if (kernel.checks_data()) {
    fault = checked_.size();
    checked_.push_back({&instruction, &kernel});
  }
  return std::make_unique<KernelTask>(*this, kernel, instruction.stream, fault);
}

absl::Status KernelTasks::Allocate(CUstream poison_on) {
  for (Scratch& scratch : scratch_) {
    if (scratch.needed <= scratch.bytes) continue;
    scratch.memory.reset();
    ABSL_ASSIGN_OR_RETURN(scratch.memory, AllocateDeviceMemory(scratch.needed),
                          _ << ", for " << scratch.needed << " bytes of kernels' scratch memory");
    scratch.bytes = scratch.needed;
    if (poison_on != nullptr) {
      APCC_CU(cuMemsetD8Async, DevicePointer(scratch.memory.get()), 0xff, scratch.bytes, poison_on);
    }
  }
  if (checked_.size() > fault_count_) {
    ABSL_ASSIGN_OR_RETURN(faults_, AllocatePinnedMemory(checked_.size() * sizeof(Fault)));
    fault_count_ = checked_.size();
    std::ranges::fill(faults(), Fault());
  }
  return absl::OkStatus();
}

bool KernelTasks::AnyFault() const {
  return std::ranges::any_of(faults(), [](const Fault& fault) { return fault.raised != 0; });
}

absl::Status KernelTasks::FaultOf(const plan::Instruction& instruction) const {
  const size_t i =
      std::ranges::find(checked_, &instruction, &Checked::instruction) - checked_.begin();
  if (i >= fault_count_ || faults()[i].raised == 0) return absl::OkStatus();
  return checked_[i].kernel->Explain(faults()[i].value);
}

std::vector<int> KernelTasks::Alignments(const std::vector<plan::View>& views) const {
  std::vector<int> alignments;
  for (const plan::View& view : views) {
    const plan::Buffer& buffer = buffers_[view.buffer];
    const int64_t bits = kAllocationAlignment |
                         (buffer.offset + view.offset * ByteWidth(view.type)) |
                         (buffer.slots > 1 ? buffer.bytes : 0);
    alignments.push_back(LowestBit(bits));
  }
  return alignments;
}

absl::Span<Fault> KernelTasks::faults() const {
  return {reinterpret_cast<Fault*>(faults_.host.get()), fault_count_};
}

}  // namespace apcc::cuda
