// `--recompute auto`: compiles a partitioned program several times, to find what fits.
#ifndef APCC_COMPILER_FIT_MEMORY_H_
#define APCC_COMPILER_FIT_MEMORY_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/workspace.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"

namespace apcc {

// The fastest plan found that fits the cluster's memory, or else the smallest. `lower` runs the
// remaining passes on the workspace's module, and `emit` makes a plan of the result. If the job
// leaves nothing to `auto`, each is called once.
absl::StatusOr<plan::Plan> FitMemory(Workspace& workspace, const proto::Job& job,
                                     const Cluster& cluster,
                                     absl::FunctionRef<absl::Status()> lower,
                                     absl::FunctionRef<absl::StatusOr<plan::Plan>()> emit);

}  // namespace apcc

#endif  // APCC_COMPILER_FIT_MEMORY_H_
