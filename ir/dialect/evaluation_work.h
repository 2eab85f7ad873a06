// What it takes the interpreter to compute an op, for those who must bound that.
#ifndef APCC_IR_DIALECT_EVALUATION_WORK_H_
#define APCC_IR_DIALECT_EVALUATION_WORK_H_

#include "ir/dialect/ops.h"

namespace apcc {

// Elements read and written, and FLOPs.
inline double WorkToEvaluate(Operation* op) {
  constexpr double kWorkOfAnOp = 16;
  auto count = [](Value value) { return static_cast<double>(TypeOf(value).getNumElements()); };
  double work = count(op->getResult(0));
  // A pool's window may cover its whole image.
  if (llvm::isa<WindowOp>(op)) work *= count(op->getOperand(0));
  for (Value operand : op->getOperands()) work += count(operand);
  if (auto computation = llvm::dyn_cast<Computation>(op)) work += computation.getMatmulFlops();
  return work + kWorkOfAnOp;
}

}  // namespace apcc

#endif  // APCC_IR_DIALECT_EVALUATION_WORK_H_
