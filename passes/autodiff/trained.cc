#include "passes/autodiff/trained.h"

#include "llvm/ADT/DenseSet.h"
#include "passes/support/op_kinds.h"

namespace apcc {

void MarkTrained(ProgramOp program) {
  llvm::DenseSet<Operation*> reached;
  for (Operation& op : llvm::reverse(*program.getBody())) {
    auto output = llvm::dyn_cast<OutputOp>(op);
    if (output ? !output.getLoss() : (!reached.contains(&op) || llvm::isa<StopGradientOp>(op))) {
      continue;
    }
    for (Value operand : op.getOperands()) {
      if (IsFloat(ElementTypeOf(operand))) reached.insert(operand.getDefiningOp());
    }
    if (IsParameter(&op)) {
      op.setDiscardableAttr(kTrainedAttr, mlir::UnitAttr::get(op.getContext()));
    }
  }
}

}  // namespace apcc
