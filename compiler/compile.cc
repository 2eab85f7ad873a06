#include "compiler/compile.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/annotate.h"
#include "compiler/emit/emit_plan.h"
#include "compiler/evaluation.h"
#include "compiler/fit_memory.h"
#include "compiler/job/job.h"
#include "compiler/largest_arena.h"
#include "compiler/pass_pipeline.h"
#include "compiler/workspace.h"
#include "ir/plan/verifier.h"
#include "mlir/Support/Timing.h"
#include "passes/recompute/module_patterns.h"
#include "passes/stages/balance.h"
#include "passes/stages/pins.h"
#include "support/errors.h"

namespace apcc {
namespace {

constexpr int kMostRecuts = 3;
// A plan is far from its memory limit if it is off by more than this part of it.
constexpr int64_t kMarginDivisor = 10;

OtherNames FindOtherNames(const LoweredProgram& lowered) {
  OtherNames others;
  llvm::DenseMap<Value, const std::string*> first_names;
  for (const auto& [name, value] : lowered.values) {
    const auto [first, added] = first_names.try_emplace(value, &name);
    if (!added) others[*first->second].push_back(name);
  }
  return others;
}

absl::Status OwnFault(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InternalError(
      absl::StrCat("apcc made a plan that fails its own verification: ", status.message()));
}

// A pipeline is cut for `stage_memory`, if given. `cuts` tells how that went.
absl::StatusOr<plan::Plan> CompileOnce(const proto::Program& program, const proto::Job& job,
                                       const CompileOptions& options, mlir::TimingScope& timing,
                                       std::optional<int64_t> stage_memory,
                                       std::optional<stages::CutReport>& cuts) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Mesh> meshes, MeshesOf(job));
  int64_t ranks = 0;
  for (const Mesh& mesh : meshes) ranks = std::max(ranks, std::ranges::max(mesh.ranks()) + 1);
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, ClusterOf(job, ranks));

  Workspace workspace(options.should_stop);
  {
    const mlir::TimingScope scope = timing.nest("Import");
    ABSL_RETURN_IF_ERROR(workspace.Import(program, job));
    ABSL_RETURN_IF_ERROR(CheckRecomputedModules(program, job));
    ABSL_RETURN_IF_ERROR(stages::CheckPlacedModules(workspace.source(), job));
    ABSL_RETURN_IF_ERROR(Annotate(workspace.source(), job, meshes, workspace.lowered()));
  }
  const OtherNames other_names = FindOtherNames(workspace.lowered());
  auto run = [&](const char* name, auto add_passes) {
    mlir::TimingScope scope = timing.nest(name);
    mlir::PassManager passes(&workspace.context());
    add_passes(passes, job, cluster);
    // The plan is verified in any case. Verifying the IR after each pass is for finding the
    // culprit.
    passes.enableVerifier(options.print_ir);
    if (options.print_ir) {
      passes.enableIRPrinting(/*shouldPrintBeforePass=*/nullptr,
                              [](mlir::Pass*, Operation*) { return true; });
    }
    passes.enableTiming(scope);
    return workspace.Run(passes);
  };
  if (stage_memory) stages::LimitStageMemory(workspace.program(), *stage_memory);
  ABSL_RETURN_IF_ERROR(run("Layouts", AddLayoutPasses));
  cuts = stages::TakeCutReport(workspace.program());
  const std::vector<ExplainedValue> explanation = TakeExplanation(workspace.program());
  const std::vector<Mesh> stage_meshes = ListedMeshes(workspace.program());
  const EvaluationCompiler evaluation(program, job, meshes, cluster, workspace);
  ABSL_RETURN_IF_ERROR(run("Global program", AddStepPasses));
  const double model_flops = MatmulFlops(workspace.program());

  // The local passes may run several times, and only the last time's notes count.
  std::vector<std::string> notes = workspace.notes();
  const size_t global_notes = notes.size();
  auto lower = [&] {
    const size_t earlier = workspace.notes().size();
    absl::Status status = run("Local programs", AddLocalPasses);
    notes.resize(global_notes);
    llvm::append_range(notes, llvm::drop_begin(workspace.notes(), earlier));
    return status;
  };
  auto emit = [&]() -> absl::StatusOr<plan::Plan> {
    mlir::TimingScope scope = timing.nest("Emit");
    proto::Plan message =
        EmitPlan(workspace.module(), workspace.source(), stage_meshes, explanation, other_names);
    message.mutable_notes()->Assign(notes.begin(), notes.end());
    *message.mutable_job() = WithClusterFileInlined(job, cluster.message());
    *message.mutable_cluster() = cluster.message();
    message.set_model_flops(model_flops);
    if (program.has_file()) *message.mutable_model_file() = program.file();
    scope = timing.nest("Evaluation");
    ABSL_RETURN_IF_ERROR(evaluation.AddTo(message));
    absl::StatusOr<plan::Plan> plan = plan::Plan::Create(std::move(message));
    ABSL_RETURN_IF_ERROR(OwnFault(plan.status()));
    return plan;
  };
  return FitMemory(workspace, job, cluster, lower, emit);
}

// Positive if the plan does not fit.
int64_t ExcessBytes(const plan::Plan& plan) {
  return LargestArena(plan.message()) - plan.message().cluster().device().memory_bytes();
}

// Cuts rest on estimates of memory, which the finished plan may prove wrong either way.
absl::StatusOr<plan::Plan> CompileAndRecut(const proto::Program& program, const proto::Job& job,
                                           const CompileOptions& options,
                                           mlir::TimingScope& timing) {
  std::optional<stages::CutReport> cuts;
  auto compile = [&](std::optional<int64_t> stage_memory) {
    return CompileOnce(program, job, options, timing, stage_memory, cuts);
  };
  ABSL_ASSIGN_OR_RETURN(plan::Plan best, compile(std::nullopt));
  if (!cuts || !options.recut) return best;
  const int64_t margin = cuts->limit_bytes / kMarginDivisor;
  int64_t excess = ExcessBytes(best);
  if (cuts->is_uneven && excess < -margin) {
    ABSL_ASSIGN_OR_RETURN(plan::Plan roomier,
                          compile(std::max(cuts->expected_bytes, cuts->limit_bytes) - excess));
    return ExcessBytes(roomier) <= 0 ? roomier : best;
  }
  for (int again = 0;
       again < kMostRecuts && excess > 0 && cuts->expected_bytes <= cuts->limit_bytes; ++again) {
    ABSL_ASSIGN_OR_RETURN(plan::Plan plan,
                          compile(std::max<int64_t>(cuts->expected_bytes - excess, 1)));
    excess = ExcessBytes(plan);
    if (excess < ExcessBytes(best)) best = std::move(plan);
  }
  // Only another job can help, and even stages say more about that job than the smallest do.
  if (cuts->is_uneven && ExcessBytes(best) > margin) {
    return compile(std::numeric_limits<int64_t>::max());
  }
  return best;
}

}  // namespace

absl::StatusOr<plan::Plan> Compile(const proto::Program& program, const proto::Job& job,
                                   const CompileOptions& options) {
  if (job.has_search()) {
    return Invalid("the job asks for a search; give it to Search, not to Compile");
  }
  mlir::DefaultTimingManager timer;
  timer.setEnabled(options.time_passes);
  mlir::TimingScope timing = timer.getRootScope();
  ABSL_ASSIGN_OR_RETURN(plan::Plan best, CompileAndRecut(program, job, options, timing));
  if (!options.verify) return best;
  const mlir::TimingScope scope = timing.nest("Verify");
  ABSL_RETURN_IF_ERROR(OwnFault(plan::Verify(best)));
  return best;
}

}  // namespace apcc
