#include "passes/precision/widening.h"

#include "llvm/ADT/DenseSet.h"
#include "mlir/IR/IRMapping.h"
#include "passes/precision/parameters.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

bool IsConvert(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  return map && map.getFunction() == proto::CONVERT;
}

// Repeats the convert behind `value`, and the views between them.
Value Repeat(mlir::OpBuilder& ops, Value value, mlir::IRMapping& copies) {
  if (copies.contains(value)) return copies.lookup(value);
  Operation* op = value.getDefiningOp();
  if (IsView(op)) Repeat(ops, op->getOperand(0), copies);
  return ops.clone(*op, copies)->getResult(0);
}

}  // namespace

bool IsWidening(Operation* op) {
  return IsConvert(op) && IsHalf(ElementTypeOf(op->getOperand(0))) &&
         ElementTypeOf(op->getResult(0)) == proto::F32;
}

bool IsNarrowing(Operation* op) {
  return IsConvert(op) && ElementTypeOf(op->getOperand(0)) == proto::F32 &&
         IsHalf(ElementTypeOf(op->getResult(0)));
}

void SinkWidenings(ProgramOp program) {
  // The widenings that may be repeated here, and their copies since the last other kernel.
  llvm::DenseSet<Value> widened;
  mlir::IRMapping copies;
  for (Operation& op : *program.getBody()) {
    if (llvm::isa<SectionOp, AssignOp>(op)) widened = {};
    if (!llvm::isa<MapOp, ReduceOp>(op)) {
      if (!IsView(&op) && op.getNumOperands() > 0) copies = {};
      continue;
    }
    mlir::OpBuilder ops(&op);
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      if (widened.contains(RootOf(operand.get()))) operand.set(Repeat(ops, operand.get(), copies));
    }
    // One that another kernel reads is in memory anyway.
    if (IsWidening(&op) && !AnyReader(op.getResult(0), [](Operation* reader) {
          return !llvm::isa<MapOp, ReduceOp>(reader);
        })) {
      widened.insert(op.getResult(0));
    }
  }
}

}  // namespace apcc
