#include "passes/simplify/equal_constants.h"

#include <utility>

#include "llvm/ADT/DenseMap.h"

namespace apcc {

void MergeConstants(ProgramOp program) {
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, Value> first;
  for (ConstantOp op : program.getOps<ConstantOp>()) {
    const auto [known, added] = first.try_emplace({op.getValue(), op.getType()}, op);
    if (!added) op.replaceAllUsesWith(known->second);
  }
}

}  // namespace apcc
