// What a MatMul instruction computes, by plain loops.
#ifndef APCC_RUNTIME_CONFORMANCE_PLAIN_MATMUL_H_
#define APCC_RUNTIME_CONFORMANCE_PLAIN_MATMUL_H_

#include <vector>

#include "ir/plan/rank_program.h"
#include "runtime/conformance/memory.h"

namespace apcc::runtime {

// What the span of the output should hold after the instruction. Sums are rounded once.
std::vector<double> PlainMatMul(Memory memory, const plan::Instruction& instruction);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CONFORMANCE_PLAIN_MATMUL_H_
