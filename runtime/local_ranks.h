// All the ranks of a plan in this process: CPU back ends joined by the in-process transport, or
// GPUs joined by NCCL.
#ifndef APCC_RUNTIME_LOCAL_RANKS_H_
#define APCC_RUNTIME_LOCAL_RANKS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/cpu/backend/cpu_backend.h"
#include "runtime/cuda/options.h"
#include "runtime/rank.h"

namespace apcc::runtime {

// Gives the program of a rank of the plan. It is asked once for each rank that is made, in order.
using Specializer = absl::FunctionRef<absl::StatusOr<plan::RankProgram>(int64_t rank)>;

// Fails with ResourceExhausted, before it takes any memory, if the machine cannot hold them all.
absl::StatusOr<std::vector<Rank>> CreateLocalRanks(const plan::Plan& plan, Specializer specialize,
                                                   const cpu::BackendOptions& options);
// The same for the programs of ranks 0, 1, 2..., without the check.
absl::StatusOr<std::vector<Rank>> CreateLocalRanks(std::vector<plan::RankProgram> programs,
                                                   const cpu::BackendOptions& options);

// Rank r takes GPU r. Fails with InvalidArgument if there are too few.
absl::StatusOr<std::vector<Rank>> CreateLocalGpuRanks(const plan::Plan& plan,
                                                      Specializer specialize,
                                                      const cuda::Options& options);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_LOCAL_RANKS_H_
