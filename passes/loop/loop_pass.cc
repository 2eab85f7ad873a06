#include "ir/dialect/builder.h"
#include "ir/layout/element_type.h"
#include "passes/loop/phases.h"
#include "passes/loop/weight_gradients.h"
#include "passes/passes.h"
#include "passes/pipeline/schedule.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "passes/support/op_kinds.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_LOOPPASS
#include "passes/passes.h.inc"

namespace {

using loop::Phase;
using OpSet = llvm::DenseSet<Operation*>;

// What the rest of the step must not find in the loop, or would only repeat there.
OpSet FindOnce(ArrayRef<Operation*> ops, const loop::Phases& phases) {
  OpSet once;
  OpSet from_inputs;
  OpSet from_states;
  bool in_forward = true;
  for (Operation* op : ops) {
    in_forward = in_forward && !llvm::isa<SectionOp>(op);
    auto reads = [&](const OpSet& set) {
      return llvm::any_of(op->getOperands(),
                          [&](Value v) { return set.contains(v.getDefiningOp()); });
    };
    if (IsParameter(op) || reads(from_states)) from_states.insert(op);
    if (llvm::isa<InputOp>(op) || reads(from_inputs)) from_inputs.insert(op);
    const bool is_of_batch = in_forward && from_inputs.contains(op) && !from_states.contains(op);
    if (op->removeDiscardableAttr(kOnceAttr) || is_of_batch || IsCrossing(op)) {
      if (phases.lookup(op) == Phase::kInvariant) once.insert(op);
    }
  }
  for (Operation* op : llvm::reverse(ops)) {
    const bool is_after = phases.lookup(op) == Phase::kAfter && !llvm::isa<TotalOp>(op);
    if (!is_after && !once.contains(op)) continue;
    for (Value operand : op->getOperands()) {
      if (phases.lookup(operand.getDefiningOp()) == Phase::kInvariant) {
        once.insert(operand.getDefiningOp());
      }
    }
  }
  return once;
}

// A buffer that each micro-batch updates must have its next value before the next one reads it.
void AssignInForward(AssignOp assign, Operation* backward) {
  auto bring = [&](auto& self, Operation* op) -> void {
    if (op->isBeforeInBlock(backward)) return;
    for (Value operand : op->getOperands()) self(self, operand.getDefiningOp());
    op->moveBefore(backward);
  };
  bring(bring, assign);
}

// Compute would wait for a reduction if it added the result at once.
void AccumulateShardsLast(mlir::Block& body, Operation* loop_end) {
  OpSet reduced;
  SmallVector<Operation*> readers;
  for (Operation* op = &body.front();; op = op->getNextNode()) {
    if (llvm::isa<SectionOp>(op)) {
      for (Operation* reader : std::exchange(readers, {})) reader->moveBefore(op);
    }
    if (op == loop_end) return;
    const bool reads = llvm::any_of(op->getOperands(),
                                    [&](Value v) { return reduced.contains(v.getDefiningOp()); });
    if (reads) readers.push_back(op);
    if (reads || op->hasAttr(kGradientAttr)) reduced.insert(op);
  }
}

void Accumulate(TotalOp total, Operation* prologue_end) {
  const TensorType type = total.getType();
  Builder before(prologue_end);
  before.set_location(total.getLoc());
  const bool is_sum = total.getKind() == proto::SUM;
  Value accumulator = before.Create<AccumulatorOp>(
      type, is_sum ? before.Splat(type, 0)
                   : before.Constant(type, HostTensor::Lowest(ElementTypeOf(type), {})));

  Builder b(total);
  proto::ScalarFunction function = is_sum ? proto::ADD : proto::MAXIMUM;
  if (ElementTypeOf(type) == proto::BOOL) function = proto::OR;
  Value next = b.Create<MapOp>(type, function, mlir::ValueRange{accumulator, total.getInput()});
  total.replaceAllUsesWith(b.Create<CarryOp>(type, accumulator, next).getResult());
  total.erase();
}

// Fails on an op that would need a value of the loop when that is gone or has changed.
mlir::LogicalResult CheckPhases(ArrayRef<Operation*> ops, const loop::Phases& phases) {
  bool in_forward = true;
  for (Operation* op : ops) {
    in_forward = in_forward && !llvm::isa<SectionOp>(op);
    for (Value operand : op->getOperands()) {
      Operation* source = RootOf(operand).getDefiningOp();
      if (llvm::isa<TotalOp>(op) && phases.lookup(source) == Phase::kAfter) {
        return op->emitError("it needs all micro-batches before it can take one");
      }
      if (phases.lookup(source) != Phase::kInLoop) continue;
      if (phases.lookup(op) == Phase::kAfter && !llvm::isa<TotalOp>(op)) {
        return op->emitError("it reads one micro-batch's value after the last has run");
      }
      if (!in_forward && llvm::isa<StateOp>(source) && !llvm::isa<AssignOp>(op)) {
        return op->emitError("its gradient reads a buffer that each micro-batch updates");
      }
    }
  }
  return mlir::success();
}

struct LoopPass : impl::LoopPassBase<LoopPass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (MicrobatchesOf(program) == 1) return;
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    mlir::Block& body = *program.getBody();
    const auto ops = llvm::to_vector(llvm::make_pointer_range(body));
    const loop::Phases phases = loop::FindPhases(program);
    if (!settings || mlir::failed(CheckPhases(ops, phases))) return signalPassFailure();
    const OpSet once = FindOnce(ops, phases);

    Builder b(program, program.getLoc());
    SectionOp backward = FindSection(program, "backward");
    SectionOp update = FindSection(program, "update");
    if (!update) update = b.Create<SectionOp>("update");
    b.ops().setInsertionPoint(update);
    auto reduction = b.Create<SectionOp>("reduction");
    b.ops().setInsertionPointToStart(&body);
    b.Create<SectionOp>("prologue");
    auto forward = b.Create<SectionOp>("forward");

    bool in_update = false;
    for (Operation* op : ops) {
      in_update = in_update || op == update;
      if (IsSource(op) || once.contains(op)) {
        op->moveBefore(forward);
      } else if (!in_update && phases.lookup(op) == Phase::kAfter && !llvm::isa<TotalOp>(op)) {
        op->moveBefore(update);
      }
    }
    for (AssignOp assign : llvm::to_vector(program.getOps<AssignOp>())) {
      if (backward && phases.lookup(assign) == Phase::kInLoop) AssignInForward(assign, backward);
    }
    if (backward && pipeline::SplitsBackward(settings->pipeline())) {
      loop::SeparateWeightGradients(backward, reduction);
    }
    AccumulateShardsLast(body, reduction);
    for (TotalOp total : llvm::make_early_inc_range(program.getOps<TotalOp>())) {
      Accumulate(total, forward);
    }
  }
};

}  // namespace
}  // namespace apcc
