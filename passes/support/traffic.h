// Marks on the reshards that carry parameters and their gradients. Their collectives inherit them.
#ifndef APCC_PASSES_SUPPORT_TRAFFIC_H_
#define APCC_PASSES_SUPPORT_TRAFFIC_H_

#include "llvm/ADT/StringRef.h"

namespace apcc {

// The number of a layer, or of a visit to one, whose tensors travel in one bucket.
inline constexpr llvm::StringLiteral kBucketAttr = "apcc.bucket";
// On a collective: how many others of its reshard follow it.
inline constexpr llvm::StringLiteral kStepsLeftAttr = "apcc.steps_left";
// Gathers a parameter ahead of its use. It starts no sooner than compute has reached its place.
inline constexpr llvm::StringLiteral kPrefetchAttr = "apcc.prefetch";
// Reduces a parameter's gradient.
inline constexpr llvm::StringLiteral kGradientAttr = "apcc.gradient";
// The whole gradient is to be released soon after.
inline constexpr llvm::StringLiteral kTransientAttr = "apcc.transient";

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_TRAFFIC_H_
