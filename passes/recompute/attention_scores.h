// Finds the attentions that are not fused, among primitives.
#ifndef APCC_PASSES_RECOMPUTE_ATTENTION_SCORES_H_
#define APCC_PASSES_RECOMPUTE_ATTENTION_SCORES_H_

#include <vector>

#include "passes/blocks/forward_pass.h"

namespace apcc {

// For each attention, in order: its product of queries and keys, then every op from there to the
// product with the values.
std::vector<SmallVector<Operation*>> FindAttentionScores(const ForwardPass& forward);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_ATTENTION_SCORES_H_
