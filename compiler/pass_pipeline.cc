#include "compiler/pass_pipeline.h"

#include <string>

#include "compiler/workspace.h"
#include "passes/passes.h"
#include "passes/support/cluster_option.h"
#include "passes/support/job_option.h"

namespace apcc {

void AddForwardPasses(mlir::PassManager& passes, const proto::Job& job) {
  mlir::OpPassManager& program = passes.nest<ProgramOp>();
  program.addPass(createSimplifyPass());
  program.addPass(createRecognizePass(
      {job.attention() == proto::Job::FUSED && !llvm::is_contained(job.decompose(), "attention"),
       !llvm::is_contained(job.decompose(), "routed_matmul")}));
  program.addPass(createPrecisionPass({JobToOption(job)}));
}

void AddLayoutPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster& cluster) {
  AddForwardPasses(passes, job);
  const std::string settings = JobToOption(job);
  mlir::OpPassManager& program = passes.nest<ProgramOp>();
  program.addPass(createMicrobatchPass({settings}));
  program.addPass(createCompletePass(
      {ClusterToOption(cluster), job.sequence_parallel(), /*explain=*/true, settings}));
  program.addPass(createPlaceStagesPass({settings, ClusterToOption(cluster)}));
  program.addPass(createShardWeightsPass({settings, cluster.devices_per_node()}));
}

void AddStepPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster&) {
  mlir::OpPassManager& program = passes.nest<ProgramOp>();
  AddTrainingPasses(program, job);
  program.addPass(createDecomposePass());
  program.addPass(createSimplifyPass());
  program.addPass(createPartitionPass());
}

void AddLocalPasses(mlir::PassManager& passes, const proto::Job& job, const Cluster& cluster) {
  const std::string settings = JobToOption(job);
  const std::string machines = ClusterToOption(cluster);
  mlir::OpPassManager& program = passes.nest<ProgramOp>();
  program.addPass(createRecomputePass({settings}));
  program.addPass(createGatherWeightsPass({settings}));
  program.addPass(createMoveCastsPass());
  program.addPass(createLoopPass({settings}));
  program.addPass(createHaloPass());
  program.addPass(createReshardPass({machines}));
  program.addPass(createMergeAttentionPass());
  program.addPass(job.has_bucket_bytes() ? createBucketPass({job.bucket_bytes()})
                                         : createBucketPass());
  program.addPass(createCoalescePass({machines}));
  if (!job.no_overlap()) program.addPass(createOverlapMatmulsPass({machines}));
  if (!job.no_fusion()) program.addPass(createRematerializePass());
  program.addPass(createResolveViewsPass());
  program.addPass(createFusePass({!job.no_fusion()}));
  program.addPass(createStartupPass());
  program.addPass(
      createSchedulePass({!job.no_overlap(), job.has_communicators() ? job.communicators() : 1}));
  program.addPass(createOutlinePass({settings}));
  passes.addPass(createSplitStagesPass());

  mlir::OpPassManager& stage = passes.nest<ProgramOp>();
  stage.addPass(createReuseBuffersPass());
  stage.addPass(createInsertSyncsPass());
  stage.addPass(createPlanMemoryPass());
}

}  // namespace apcc
