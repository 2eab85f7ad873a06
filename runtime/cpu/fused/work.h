// What a fused kernel does, in the units that the estimator prices.
#ifndef APCC_RUNTIME_CPU_FUSED_WORK_H_
#define APCC_RUNTIME_CPU_FUSED_WORK_H_

#include "absl/types/span.h"
#include "ir/cluster/cpu_work.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/fused/program.h"
#include "runtime/cpu/fused/space.h"

namespace apcc::cpu {

// These count for all threads together.
CpuWork ArithmeticOf(const TileProgram& program, const Space& space);
CpuWork TrafficOf(absl::Span<const plan::View> inputs, absl::Span<const plan::View> outputs);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_FUSED_WORK_H_
