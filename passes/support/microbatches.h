// The attributes of a program that runs its batch in pieces.
#ifndef APCC_PASSES_SUPPORT_MICROBATCHES_H_
#define APCC_PASSES_SUPPORT_MICROBATCHES_H_

#include "ir/dialect/ops.h"

namespace apcc {

// On the program: the number of micro-batches, if there are several.
inline constexpr llvm::StringLiteral kMicrobatchesAttr = "apcc.microbatches";
// On an `input` or an `output`: the dimension and the size of Tensor.Microbatches in
// proto/plan.proto, as a DenseI64ArrayAttr.
inline constexpr llvm::StringLiteral kStackedAttr = "apcc.stacked";
// On an op that depends on no micro-batch: it is to run once a step, before the loop.
inline constexpr llvm::StringLiteral kOnceAttr = "apcc.once";

inline int MicrobatchesOf(ProgramOp program) {
  const auto count = program->getAttrOfType<mlir::IntegerAttr>(kMicrobatchesAttr);
  return count ? static_cast<int>(count.getInt()) : 1;
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_MICROBATCHES_H_
