// The kernel for Reblock instructions, which pack and unpack what collectives move.
#ifndef APCC_RUNTIME_CPU_REBLOCK_H_
#define APCC_RUNTIME_CPU_REBLOCK_H_

#include <memory>

#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"

namespace apcc::cpu {

std::unique_ptr<Kernel> PrepareReblock(const plan::Reblock& reblock, ElementType type, int threads);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_REBLOCK_H_
