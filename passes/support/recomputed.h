// Marks the ops that repeat the forward pass. The mark is part of an op's location, so whatever
// replaces the op inherits it, down to the plan's instruction.
#ifndef APCC_PASSES_SUPPORT_RECOMPUTED_H_
#define APCC_PASSES_SUPPORT_RECOMPUTED_H_

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

namespace apcc {

inline mlir::Location RecomputedLocation(mlir::Location original) {
  mlir::MLIRContext* context = original.getContext();
  return mlir::FusedLoc::get({original}, mlir::UnitAttr::get(context), context);
}

inline bool IsRecomputedLocation(mlir::Location location) {
  return llvm::isa<mlir::FusedLocWith<mlir::UnitAttr>>(location);
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_RECOMPUTED_H_
