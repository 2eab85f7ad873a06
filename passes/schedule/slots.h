// The buffers that pass from one section of the loop over micro-batches to another: how many copies
// each needs, and the waits between transfers and compute.
#ifndef APCC_PASSES_SCHEDULE_SLOTS_H_
#define APCC_PASSES_SCHEDULE_SLOTS_H_

#include "passes/schedule/events.h"
#include "passes/support/calls.h"
#include "passes/support/execution.h"

namespace apcc {

// Each part that computes must already wait for its other streams before it ends.
void LinkLoopParts(ProgramOp program, ArrayRef<ProgramPart> parts, const Storage& storage,
                   Events& events);

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_SLOTS_H_
