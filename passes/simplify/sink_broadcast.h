// Where all operands repeat along a parallel dimension, computes one slice and broadcasts it. A
// mask that is the same for every example is then made once, whatever the batch.
#ifndef APCC_PASSES_SIMPLIFY_SINK_BROADCAST_H_
#define APCC_PASSES_SIMPLIFY_SINK_BROADCAST_H_

#include "ir/dialect/builder.h"

namespace apcc {

// What replaces the result of `op`, or null if nothing repeats.
Value SinkBroadcast(Builder& b, Computation op);

}  // namespace apcc

#endif  // APCC_PASSES_SIMPLIFY_SINK_BROADCAST_H_
