// What the rows of a memory trace add up to.
#ifndef APCC_COMPILER_PROFILE_TRACE_SUMMARY_H_
#define APCC_COMPILER_PROFILE_TRACE_SUMMARY_H_

#include "compiler/profile/memory_trace.h"

namespace apcc::profile {

// Sets the sums of activations and gathers, the top producers and the reset points.
void Summarize(const TracedModel& model, int top_producers, MemoryTrace& trace);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_TRACE_SUMMARY_H_
