// The passes of a compilation, in three runs. passes/passes.td describes each pass.
#ifndef APCC_COMPILER_PASS_PIPELINE_H_
#define APCC_COMPILER_PASS_PIPELINE_H_

#include "ir/cluster/cluster.h"
#include "mlir/Pass/PassManager.h"
#include "proto/job.pb.h"

namespace apcc {

// The first of AddLayoutPasses, which depend on no mesh.
void AddForwardPasses(mlir::PassManager& passes, const proto::Job& job);
// The forward pass, as whole tensors with shardings: what is computed, and where.
void AddLayoutPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster& cluster);
// The whole step, in primitives that are right on shards.
void AddStepPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster& cluster);
// What each rank runs, in which order and in which memory.
void AddLocalPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster& cluster);

}  // namespace apcc

#endif  // APCC_COMPILER_PASS_PIPELINE_H_
