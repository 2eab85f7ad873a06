#include "passes/loop/phases.h"

#include <algorithm>

#include "passes/support/microbatches.h"

namespace apcc::loop {
namespace {

// `phases` may start with the states that the loop assigns.
void Propagate(mlir::Block& body, Phases& phases) {
  bool in_update = false;
  for (Operation& op : body) {
    if (auto section = llvm::dyn_cast<SectionOp>(op)) in_update = section.getKind() == "update";
    Phase phase = llvm::isa<MicrobatchOp>(op) ? Phase::kInLoop : phases.lookup(&op);
    for (Value operand : op.getOperands()) {
      phase = std::max(phase, phases.lookup(operand.getDefiningOp()));
    }
    if ((in_update && op.getNumOperands() > 0) || llvm::isa<TotalOp, OutputOp>(op) ||
        (llvm::isa<AssignOp>(op) && phase == Phase::kInvariant)) {
      phase = Phase::kAfter;
    }
    phases[&op] = phase;
  }
}

}  // namespace

Phases FindPhases(ProgramOp program) {
  Phases phases;
  Propagate(*program.getBody(), phases);
  Phases changing;
  for (AssignOp assign : program.getOps<AssignOp>()) {
    if (phases[assign] == Phase::kInLoop)
      changing[assign.getState().getDefiningOp()] = Phase::kInLoop;
  }
  if (changing.empty()) return phases;
  Propagate(*program.getBody(), changing);
  return changing;
}

double BatchInMicrobatches(ProgramOp program) {
  for (InputOp input : program.getOps<InputOp>()) {
    if (const auto stacked = input->getAttrOfType<mlir::DenseI64ArrayAttr>(kStackedAttr)) {
      return static_cast<double>(stacked[1]) / static_cast<double>(ShapeOf(input)[1 + stacked[0]]);
    }
  }
  return MicrobatchesOf(program);
}

}  // namespace apcc::loop
