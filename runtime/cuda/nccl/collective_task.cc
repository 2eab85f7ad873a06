#include "runtime/cuda/nccl/collective_task.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "runtime/cuda/alignment.h"
#include "runtime/cuda/nccl/calls.h"
#include "runtime/cuda/nccl/recoder.h"
#include "support/rounding.h"

namespace apcc::cuda::nccl {
namespace {

using Kind = Call::Kind;

// Of a type that needs no Recoder.
ncclDataType_t ReducedType(ElementType type) {
  switch (type) {
    case proto::F16:
      return ncclFloat16;
    case proto::BF16:
      return ncclBfloat16;
    case proto::F32:
      return ncclFloat32;
    case proto::F64:
      return ncclFloat64;
    case proto::I8:
      return ncclInt8;
    case proto::I32:
      return ncclInt32;
    case proto::I64:
      return ncclInt64;
    case proto::U32:
      return ncclUint32;
    case proto::U64:
      return ncclUint64;
    case proto::U8:
    case proto::BOOL:
      return ncclUint8;
    default:
      return ncclNumTypes;
  }
}

// One move, as NCCL sees it.
struct Tensor {
  ElementType type = proto::F32;
  // If set, NCCL reduces the codes in place, in the scratch memory.
  std::optional<Recoder> recoder;
  // In bytes: where the input's codes are, and where the output's will be.
  int64_t input_codes = 0;
  int64_t output_codes = 0;
  int64_t input_count = 0;
  int64_t output_count = 0;
};

class CollectiveTask final : public runtime::Task {
 public:
  CollectiveTask(RankCommunicators& communicators, ncclComm_t handle, const Scratch& scratch,
                 proto::Reduction reduction, std::vector<Tensor> tensors,
                 const std::vector<Call>& calls)
      : communicators_(communicators),
        handle_(handle),
        scratch_(scratch),
        reduction_(reduction),
        tensors_(std::move(tensors)) {
    for (const Call& call : calls) (call.kind == Kind::kCopy ? copies_ : calls_).push_back(call);
  }

  absl::Status Issue(const runtime::Operands& operands, runtime::StreamHandle handle) override {
    const auto stream = static_cast<CUstream>(handle);
    ABSL_RETURN_IF_ERROR(communicators_.CheckNotAborted());
    ABSL_RETURN_IF_ERROR(Encode(operands, stream));
    if (!calls_.empty()) {
      ABSL_RETURN_IF_ERROR(
          communicators_.Run(handle_, [&] { return MakeAll(calls_, operands, stream); }));
    }
    // After the group, so that no peer waits for them.
    ABSL_RETURN_IF_ERROR(MakeAll(copies_, operands, stream));
    return Decode(operands, stream);
  }

 private:
  std::byte* Codes(int64_t offset) const { return scratch_.memory.get() + offset; }

  absl::Status Encode(const runtime::Operands& operands, CUstream stream) const {
    for (size_t move = 0; move < tensors_.size(); ++move) {
      const Tensor& tensor = tensors_[move];
      if (!tensor.recoder) continue;
      ABSL_RETURN_IF_ERROR(tensor.recoder->Encode(operands.inputs[move], Codes(tensor.input_codes),
                                                  tensor.input_count, stream));
    }
    return absl::OkStatus();
  }

  absl::Status Decode(const runtime::Operands& operands, CUstream stream) const {
    for (size_t move = 0; move < tensors_.size(); ++move) {
      const Tensor& tensor = tensors_[move];
      if (!tensor.recoder) continue;
      ABSL_RETURN_IF_ERROR(tensor.recoder->Decode(
          Codes(tensor.output_codes), operands.outputs[move], tensor.output_count, stream));
    }
    return absl::OkStatus();
  }

  absl::Status MakeAll(const std::vector<Call>& calls, const runtime::Operands& operands,
                       CUstream stream) const {
    for (const Call& call : calls) {
      const Tensor& tensor = tensors_[call.move];
      const int64_t width = ByteWidth(tensor.type);
      const std::byte* from = nullptr;
      std::byte* to = nullptr;
      if (call.from >= 0) {
        from = tensor.recoder ? Codes(tensor.input_codes) : operands.inputs[call.move];
        from += call.from * width;
      }
      if (call.to >= 0) {
        to = tensor.recoder ? Codes(tensor.output_codes) : operands.outputs[call.move];
        to += call.to * width;
      }
      ABSL_RETURN_IF_ERROR(Make(call, tensor.type, from, to, stream));
    }
    return absl::OkStatus();
  }

  // What is not reduced travels as bytes.
  absl::Status Make(const Call& call, ElementType element_type, const std::byte* from,
                    std::byte* to, CUstream stream) const {
    const size_t bytes = call.count * ByteWidth(element_type);
    const ncclDataType_t type = ReducedType(element_type);
    const ncclRedOp_t op =
        reduction_ == proto::MAX || element_type == proto::BOOL ? ncclMax : ncclSum;
    switch (call.kind) {
      case Kind::kAllReduce:
        return APCC_NCCL_STATUS(ncclAllReduce, from, to, call.count, type, op, handle_, stream);
      case Kind::kReduceScatter:
        return APCC_NCCL_STATUS(ncclReduceScatter, from, to, call.count, type, op, handle_, stream);
      case Kind::kReduce:
        return APCC_NCCL_STATUS(ncclReduce, from, to, call.count, type, op, call.place, handle_,
                                stream);
      case Kind::kAllGather:
        return APCC_NCCL_STATUS(ncclAllGather, from, to, bytes, ncclUint8, handle_, stream);
      case Kind::kBroadcast:
        return APCC_NCCL_STATUS(ncclBroadcast, from != nullptr ? from : to, to, bytes, ncclUint8,
                                call.place, handle_, stream);
      case Kind::kSend:
        return APCC_NCCL_STATUS(ncclSend, from, bytes, ncclUint8, call.place, handle_, stream);
      case Kind::kReceive:
        return APCC_NCCL_STATUS(ncclRecv, to, bytes, ncclUint8, call.place, handle_, stream);
      case Kind::kCopy:
        break;
    }
    if (from == to) return absl::OkStatus();
    return APCC_CU_STATUS(cuMemcpyDtoDAsync, DevicePointer(to), DevicePointer(from), bytes, stream);
  }

  RankCommunicators& communicators_;
  ncclComm_t handle_;
  const Scratch& scratch_;
  proto::Reduction reduction_;
  std::vector<Tensor> tensors_;
  std::vector<Call> calls_;
  std::vector<Call> copies_;
};

// Adds what they need to `scratch_bytes`.
std::vector<Tensor> TensorsOf(const plan::Instruction& instruction, int64_t rank, Jit& jit,
                              int64_t& scratch_bytes) {
  const auto& collective = std::get<plan::Collective>(instruction.operation);
  const bool scatters = collective.kind == proto::REDUCE_SCATTER;
  const bool reduces =
      (scatters || collective.kind == proto::ALL_REDUCE) && InvolvesOthers(collective, rank);
  std::vector<Tensor> tensors;
  for (const plan::View& view :
       instruction.inputs.empty() ? instruction.outputs : instruction.inputs) {
    const size_t move = tensors.size();
    Tensor& tensor = tensors.emplace_back(Tensor{view.type});
    if (!reduces || ElementCount(view.shape) == 0) continue;
    tensor.recoder = Recoder::For(view.type, collective.reduction, jit);
    if (!tensor.recoder) continue;
    tensor.type = tensor.recoder->code_type();
    tensor.input_count = ElementCount(view.shape);
    tensor.output_count = ElementCount(instruction.outputs[move].shape);
    tensor.input_codes = tensor.output_codes = scratch_bytes;
    const int64_t width = ByteWidth(tensor.type);
    if (scatters) {
      tensor.output_codes +=
          std::ranges::find(collective.moves[move].sends, rank, &Message::peer)->offset * width;
    }
    scratch_bytes += RoundUp(tensor.input_count * width, kAllocationAlignment);
  }
  return tensors;
}

}  // namespace

absl::StatusOr<std::unique_ptr<runtime::Task>> PrepareCollective(
    const plan::Instruction& instruction, RankCommunicators& communicators, Scratch& scratch) {
  const auto& collective = std::get<plan::Collective>(instruction.operation);
  const int64_t rank = communicators.rank();
  absl::Span<const int64_t> team;
  ncclComm_t handle = nullptr;
  if (InvolvesOthers(collective, rank)) {
    const auto found = std::ranges::find_if(communicators.handles(), [&](const auto& entry) {
      return entry.first.Carries(instruction);
    });
    if (found == communicators.handles().end()) {
      return absl::FailedPreconditionError("the collective is not in the rank's program");
    }
    team = found->first.ranks;
    handle = found->second;
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Call> calls, CallsOf(instruction, rank, team));
  int64_t scratch_bytes = 0;
  std::vector<Tensor> tensors =
      TensorsOf(instruction, rank, communicators.device().jit(), scratch_bytes);
  if (scratch_bytes > scratch.bytes) {
    scratch = {};
    ABSL_ASSIGN_OR_RETURN(scratch.memory, AllocateDeviceMemory(scratch_bytes),
                          _ << ", for " << scratch_bytes << " bytes of scratch memory");
    scratch.bytes = scratch_bytes;
  }
  return std::make_unique<CollectiveTask>(communicators, handle, scratch, collective.reduction,
                                          std::move(tensors), calls);
}

}  // namespace apcc::cuda::nccl
