// When a program reads the parameters of each layer.
#ifndef APCC_PASSES_WEIGHTS_VISITS_H_
#define APCC_PASSES_WEIGHTS_VISITS_H_

#include <vector>

#include "ir/dialect/ops.h"
#include "llvm/ADT/MapVector.h"

namespace apcc {

// A stretch of one mesh's ops in which they read the working copies of one layer and of no other.
struct Visit {
  int64_t layer = 0;
  Operation* first = nullptr;
  // The first visit of the same call. With micro-batches, no gather is carried from one to another.
  int64_t first_of_call = 0;
  // By `working_copy`: the operands that are it, or a view or a reshard of it.
  llvm::SmallMapVector<Operation*, SmallVector<mlir::OpOperand*, 2>, 4> reads;
};

// The visits of each mesh, in order.
std::vector<std::vector<Visit>> FindVisits(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_VISITS_H_
