// Compares an Attention instruction with plain loops.
#ifndef APCC_RUNTIME_CONFORMANCE_ATTENTION_CHECK_H_
#define APCC_RUNTIME_CONFORMANCE_ATTENTION_CHECK_H_

#include "ir/plan/rank_program.h"
#include "runtime/conformance/memory.h"

namespace apcc::runtime {

// The shape of a batch of `rest`, or an index into it.
Shape Joined(Shape batch, const Shape& rest);

// Runs it twice, on different numbers of threads, and expects equal bits. No value and no gradient
// of the result may be larger than 1, and scores must be exact in f32.
void CheckAttention(Memory& memory, const plan::Instruction& instruction);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CONFORMANCE_ATTENTION_CHECK_H_
