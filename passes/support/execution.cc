#include "passes/support/execution.h"

#include "passes/support/block_order.h"

namespace apcc {
namespace {

bool IsSource(Operation* op) { return llvm::isa<InputOp, StateOp, ConstantOp>(op); }

// A concat fills its result with a splat directly.
bool NeedsMemory(Value value) {
  return !SplatValue(value) || !llvm::all_of(value.getUsers(), llvm::IsaPred<ConcatOp>);
}

}  // namespace

int StreamOf(Operation* op) {
  const auto stream = op->getAttrOfType<mlir::IntegerAttr>(kStreamAttr);
  return stream ? std::clamp<int>(stream.getInt(), 0, kStreamCount - 1) : kComputeStream;
}

void SetStream(Operation* op, int stream) {
  if (stream == kComputeStream) return;
  op->setDiscardableAttr(kStreamAttr, mlir::Builder(op->getContext()).getI64IntegerAttr(stream));
}

std::optional<int> SignalOf(Operation* op) {
  const auto signal = op->getAttrOfType<mlir::IntegerAttr>(kSignalAttr);
  return signal ? std::optional<int>(signal.getInt()) : std::nullopt;
}

Storage::Storage(ProgramOp program) {
  for (Operation& op : *program.getBody()) {
    if (auto output = llvm::dyn_cast<OutputOp>(op)) {
      buffers_[BufferOf(output.getValue())].lasting = true;
    }
    const auto in_place = op.getAttrOfType<mlir::DenseI64ArrayAttr>(kInPlaceAttr);
    for (mlir::OpResult result : op.getResults()) {
      const int64_t shared = IsView(&op) ? 0 : (in_place ? in_place[result.getResultNumber()] : -1);
      if (shared >= 0) {
        const int buffer = BufferOf(op.getOperand(shared));
        indices_[result] = buffer;
      } else if (NeedsMemory(result)) {
        indices_[result] = static_cast<int>(buffers_.size());
        buffers_.push_back({result, LargestShardBytes(result), IsSource(&op)});
      }
    }
  }
}

std::optional<int> Storage::Find(Value value) const {
  const auto found = indices_.find(value);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

Storage::Accesses Storage::AccessesOf(Operation* op) const {
  auto collective = llvm::dyn_cast<CollectiveOp>(op);
  // Start-up ends before the first step begins.
  const bool at_startup = collective && collective.getKind() == proto::BROADCAST;
  if (at_startup || IsView(op) || IsSource(op) || llvm::isa<OutputOp>(op)) return {};
  if (auto assign = llvm::dyn_cast<AssignOp>(op)) {
    const int state = BufferOf(assign.getState());
    const int value = BufferOf(assign.getValue());
    return state == value ? Accesses() : Accesses{{value}, {state}};
  }
  Accesses accesses;
  for (Value operand : op->getOperands()) {
    if (const std::optional<int> buffer = Find(operand)) accesses.reads.push_back(*buffer);
  }
  for (Value result : op->getResults()) accesses.writes.push_back(BufferOf(result));
  return accesses;
}

}  // namespace apcc
