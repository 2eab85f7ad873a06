// The kernels that write sequences: Scan and Iota.
#ifndef APCC_RUNTIME_CPU_SEQUENCE_H_
#define APCC_RUNTIME_CPU_SEQUENCE_H_

#include <memory>

#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"

namespace apcc::cpu {

// Floats are summed in f64, and each running sum is rounded once.
std::unique_ptr<Kernel> PrepareScan(const plan::Scan& scan, const plan::View& output, int threads);

std::unique_ptr<Kernel> PrepareIota(const plan::Iota& iota, const plan::View& output);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_SEQUENCE_H_
