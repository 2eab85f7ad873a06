// How long kernels take on a CPU that `apcc calibrate` has measured: the work that the runtime's
// own kernel counts, at the measured cost of each unit.
#ifndef APCC_COMPILER_ESTIMATE_CPU_TIME_H_
#define APCC_COMPILER_ESTIMATE_CPU_TIME_H_

#include <cstdint>

#include "ir/cluster/cpu_work.h"
#include "ir/plan/rank_program.h"

namespace apcc {
namespace proto {
class Cpu;
}  // namespace proto

// Of the busiest of `threads`, each with a cache of this size. The instruction must be valid, and
// has no work unless it is a kernel.
CpuWork CpuKernelWork(const plan::Instruction& instruction, int threads, int64_t cache_bytes);

// While `ranks` run on the host.
double CpuKernelSeconds(const plan::Instruction& instruction, const proto::Cpu& cpu, int64_t ranks);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_CPU_TIME_H_
