// The arithmetic of attention, for one block of queries on one thread.
#ifndef APCC_RUNTIME_CPU_ATTENTION_BLOCK_H_
#define APCC_RUNTIME_CPU_ATTENTION_BLOCK_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/attention/operands.h"
#include "runtime/cpu/attention/visibility.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {

struct QueryBlock {
  int64_t batch = 0;
  Share queries;
  Sight sight;
};

int64_t BlockScratchBytes(const AttentionOperands& operands);

// Of all blocks of one batch. Only what the plan promises about hidden keys is known.
CpuWork BatchWork(const AttentionOperands& operands);

// Writes the block's rows of the result, or adds its terms to the gradients.
void AttendBlock(const AttentionOperands& operands, const KernelCall& call, const QueryBlock& block,
                 std::byte* scratch);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_ATTENTION_BLOCK_H_
