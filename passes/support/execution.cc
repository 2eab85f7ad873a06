#include "passes/support/execution.h"

#include "passes/memory/arena.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

// These fill their results with a splat directly.
bool NeedsMemory(Value value) {
  return !SplatValue(value) ||
         !llvm::all_of(value.getUsers(), llvm::IsaPred<ConcatOp, AccumulatorOp>);
}

}  // namespace

int StreamOf(Operation* op) {
  const auto stream = op->getAttrOfType<mlir::IntegerAttr>(kStreamAttr);
  return stream ? std::clamp<int>(stream.getInt(), 0, kStreamCount - 1) : kComputeStream;
}

void SetStream(Operation* op, int stream) {
  if (stream == kComputeStream) {
    op->removeDiscardableAttr(kStreamAttr);
    return;
  }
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
    const auto slots = op.getAttrOfType<mlir::DenseI64ArrayAttr>(kSlotsAttr);
    for (mlir::OpResult result : op.getResults()) {
      int64_t shared = in_place ? in_place[result.getResultNumber()] : -1;
      if (IsView(&op) || llvm::isa<CarryOp>(op)) shared = 0;
      if (shared >= 0) {
        const int buffer = BufferOf(op.getOperand(shared));
        indices_[result] = buffer;
      } else if (NeedsMemory(result)) {
        indices_[result] = static_cast<int>(buffers_.size());
        Buffer& buffer = buffers_.emplace_back(result, LargestShardBytes(result), IsSource(&op));
        if (slots) buffer.slots = static_cast<int>(slots[result.getResultNumber()]);
        if (buffer.slots > 1) buffer.bytes = llvm::alignTo(buffer.bytes, kArenaAlignment);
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
  if (llvm::isa<AssignOp, CarryOp>(op)) {
    const int state = BufferOf(op->getOperand(0));
    const int value = BufferOf(op->getOperand(1));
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
