// Plain loops for what an MLP needs. The plan must be compiled without fusion, so that a Fused
// instruction holds one function or one reduction.
#ifndef APCC_EXAMPLES_EXECUTOR_KERNELS_H_
#define APCC_EXAMPLES_EXECUTOR_KERNELS_H_

#include "absl/status/status.h"
#include "examples/executor/memory.h"

namespace executor {

// For any operation but Wait, Load and Collective. Fails with Unimplemented on one that it lacks.
absl::Status RunKernel(const apcc::api::Operation& operation, const Operands& operands,
                       int microbatch);

}  // namespace executor

#endif  // APCC_EXAMPLES_EXECUTOR_KERNELS_H_
