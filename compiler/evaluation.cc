#include "compiler/evaluation.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/annotate.h"
#include "compiler/emit/emit_plan.h"
#include "compiler/evaluation_sharing.h"
#include "compiler/largest_arena.h"
#include "compiler/pass_pipeline.h"
#include "passes/passes.h"
#include "passes/stages/known_stages.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc {
namespace {

constexpr int64_t kNegligibleBytes = 1 << 20;

// Whether it matters that evaluation adds `growth` to training's peak.
bool Matters(int64_t growth, int64_t peak, const Cluster& cluster) {
  const int64_t room = cluster.memory_bytes() - peak;
  return growth > kNegligibleBytes || (room >= 0 && growth > room);
}

std::string DescribeGrowth(int64_t bytes) {
  return absl::StrCat("the peak memory by ", FormatBytes(bytes));
}

absl::Status RunPasses(Workspace& workspace, mlir::ModuleOp module,
                       llvm::function_ref<void(mlir::PassManager&)> add_passes) {
  mlir::PassManager passes(&workspace.context());
  add_passes(passes);
  // The plan is verified in the end.
  passes.enableVerifier(false);
  return workspace.Run(passes, module);
}

}  // namespace

EvaluationCompiler::EvaluationCompiler(const proto::Program& program, const proto::Job& job,
                                       absl::Span<const Mesh> meshes, const Cluster& cluster,
                                       Workspace& training)
    : program_(program), job_(job), meshes_(meshes), cluster_(cluster), training_(training) {
  if (!job.has_optimizer() || job.no_evaluation()) return;
  forward_ = training.module().clone();
  absl::flat_hash_set<std::string> given;
  for (OutputOp output : training.program().getOps<OutputOp>())
    given.insert(output.getName().str());
  for (const std::string& name : training.source().outputs()) {
    if (given.insert(name).second) other_outputs_.push_back(name);
  }
}

absl::Status EvaluationCompiler::AddTo(proto::Plan& plan) const {
  absl::Status status = forward_ ? Add(plan) : absl::OkStatus();
  if (status.ok()) return status;
  return {status.code(), absl::StrCat("in the evaluation program, ", status.message(),
                                      "; --no-evaluation leaves that program out")};
}

absl::Status EvaluationCompiler::Add(proto::Plan& plan) const {
  absl::StatusOr<proto::Plan> evaluation = absl::NotFoundError("the model has no other outputs");
  if (!other_outputs_.empty()) {
    evaluation = WithOtherOutputs(plan);
    if (!evaluation.ok()) {
      plan.add_notes(absl::StrCat("evaluation does not give ", Quoted(other_outputs_.front()),
                                  other_outputs_.size() > 1 ? " or the model's other outputs" : "",
                                  ": ", evaluation.status().message(),
                                  "; --keep-output GLOB makes both programs give an output"));
    }
  }
  if (!evaluation.ok()) {
    const mlir::OwningOpRef<mlir::ModuleOp> copy = forward_.get().clone();
    ABSL_ASSIGN_OR_RETURN(evaluation, Lower(training_, *copy));
    ABSL_RETURN_IF_ERROR(CheckCanShare(plan, *evaluation));
  }
  plan.mutable_notes()->MergeFrom(evaluation->notes());
  evaluation->clear_notes();

  const int64_t peak = LargestArena(plan);
  NestEvaluation(*std::move(evaluation), plan);
  if (const int64_t growth = LargestArena(plan) - peak; Matters(growth, peak, cluster_)) {
    plan.add_notes(absl::StrCat("the evaluation program raises ", DescribeGrowth(growth),
                                "; --no-evaluation leaves it out"));
  }
  return absl::OkStatus();
}

// In training's module these outputs would sway the layouts, and keep an attention whose weights
// they are from being fused. So the model is laid out once more.
absl::StatusOr<proto::Plan> EvaluationCompiler::WithOtherOutputs(
    const proto::Plan& training) const {
  proto::Job job = job_;
  job.mutable_keep_outputs()->Add(other_outputs_.begin(), other_outputs_.end());
  Workspace workspace;
  ABSL_RETURN_IF_ERROR(workspace.Import(program_, job));
  ABSL_RETURN_IF_ERROR(Annotate(workspace.source(), job, meshes_, workspace.lowered()));
  ProgramOp trained = *forward_.get().getOps<ProgramOp>().begin();
  if (!job.pipeline().axis().empty()) stages::CopyStages(trained, workspace.program());
  ABSL_RETURN_IF_ERROR(RunPasses(workspace, workspace.module(), [&](mlir::PassManager& passes) {
    AddLayoutPasses(passes, job, cluster_);
  }));
  TakeExplanation(workspace.program());
  if (ListedMeshes(workspace.program()) != ListedMeshes(trained)) {
    return absl::FailedPreconditionError("that would visit the meshes in another order");
  }
  ABSL_ASSIGN_OR_RETURN(proto::Plan evaluation, Lower(workspace, workspace.module()));
  ABSL_RETURN_IF_ERROR(CheckCanShare(training, evaluation));
  if (const int64_t growth = PeakGrowth(training, evaluation);
      Matters(growth, LargestArena(training), cluster_)) {
    return absl::ResourceExhaustedError(absl::StrCat("that would raise ", DescribeGrowth(growth)));
  }
  return evaluation;
}

absl::StatusOr<proto::Plan> EvaluationCompiler::Lower(Workspace& workspace,
                                                      mlir::ModuleOp forward) const {
  const std::vector<Mesh> meshes = ListedMeshes(*forward.getOps<ProgramOp>().begin());
  const size_t earlier_notes = workspace.notes().size();
  ABSL_RETURN_IF_ERROR(RunPasses(workspace, forward, [](mlir::PassManager& passes) {
    passes.addNestedPass<ProgramOp>(createEvaluationPass());
  }));
  // Those of other passes would repeat training's.
  const std::vector<std::string> notes(workspace.notes().begin() + earlier_notes,
                                       workspace.notes().end());
  proto::Job job = job_;
  job.clear_optimizer();
  job.clear_recompute();
  ABSL_RETURN_IF_ERROR(RunPasses(workspace, forward, [&](mlir::PassManager& passes) {
    AddStepPasses(passes, job, cluster_);
  }));
  const double flops = MatmulFlops(*forward.getOps<ProgramOp>().begin());
  ABSL_RETURN_IF_ERROR(RunPasses(workspace, forward, [&](mlir::PassManager& passes) {
    AddLocalPasses(passes, job, cluster_);
  }));
  proto::Plan plan = EmitPlan(forward, workspace.source(), meshes, {}, {});
  plan.mutable_notes()->Assign(notes.begin(), notes.end());
  plan.set_model_flops(flops);
  return plan;
}

}  // namespace apcc
