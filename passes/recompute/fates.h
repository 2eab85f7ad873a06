// Decides for each value of the forward pass whether the backward pass reads it, or makes it again.
#ifndef APCC_PASSES_RECOMPUTE_FATES_H_
#define APCC_PASSES_RECOMPUTE_FATES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "passes/blocks/forward_pass.h"

namespace apcc {

enum class Fate : uint8_t {
  kKept,
  // Only its own segment reads it, and makes it again once.
  kDropped,
  // What it is made from is smaller, so each segment that reads it makes its own.
  kShrunk,
  // Gathered along the sequence. Whatever reads it gathers it again, as in Megatron-LM.
  kRegathered,
};

// For each op, by its place. A view has the fate of what it shows. `segments` is Segments::of_op,
// and `sequence_axis` may be empty.
std::vector<Fate> DecideFates(const ForwardPass& forward, ArrayRef<int> segments,
                              std::string_view sequence_axis);

}  // namespace apcc

#endif  // APCC_PASSES_RECOMPUTE_FATES_H_
