// What a parameter costs in memory besides itself. Each attribute of its `state` op lists types, as
// the field of that name in Tensor of proto/plan.proto.
#ifndef APCC_PASSES_WEIGHTS_MODEL_STATE_H_
#define APCC_PASSES_WEIGHTS_MODEL_STATE_H_

#include "llvm/ADT/StringRef.h"

namespace apcc {

inline constexpr llvm::StringLiteral kWorkingCopiesAttr = "apcc.working_copies";
inline constexpr llvm::StringLiteral kGradientsAttr = "apcc.gradients";

}  // namespace apcc

#endif  // APCC_PASSES_WEIGHTS_MODEL_STATE_H_
