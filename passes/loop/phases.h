// When each op of a program with micro-batches can run, by what it depends on.
#ifndef APCC_PASSES_LOOP_PHASES_H_
#define APCC_PASSES_LOOP_PHASES_H_

#include <cstdint>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace apcc::loop {

enum class Phase : uint8_t {
  // The same in every micro-batch, so it may run before the loop or in it.
  kInvariant,
  kInLoop,
  // Needs a `total`, or ends the step as an output or an assignment does. A `total` is here too.
  kAfter,
};

using Phases = llvm::DenseMap<Operation*, Phase>;

Phases FindPhases(ProgramOp program);

// How many micro-batches' rows make the batch. Less than their number if some repeat a row.
double BatchInMicrobatches(ProgramOp program);

}  // namespace apcc::loop

#endif  // APCC_PASSES_LOOP_PHASES_H_
