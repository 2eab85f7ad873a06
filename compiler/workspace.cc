#include "compiler/workspace.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/freeze.h"
#include "compiler/job/apply_job.h"
#include "compiler/job/job.h"
#include "compiler/optimizer_marks.h"
#include "compiler/select_values.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "passes/loop/phases.h"
#include "passes/passes.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "support/errors.h"

namespace apcc {
namespace {

// Puts the first name of each value into its op's location, which the ops that replace it inherit.
void NameValues(const LoweredProgram& lowered) {
  for (const auto& [name, value] : lowered.values) {
    SourceName source = SourceNameOf(value.getLoc());
    if (!source.value.empty()) continue;
    source.value = name;
    value.getDefiningOp()->setLoc(MakeLocation(value.getContext(), source));
  }
}

// Runs `action`, and returns the errors that it reports. Its remarks go to `notes`.
std::optional<std::string> Failure(mlir::MLIRContext& context, std::vector<std::string>& notes,
                                   llvm::function_ref<mlir::LogicalResult()> action) {
  std::vector<std::string> errors;
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
    const std::string name = SourceNameOf(diagnostic.getLocation()).name;
    (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Remark ? notes : errors)
        .push_back(absl::StrCat(name.empty() ? "" : "'" + name + "': ", diagnostic.str()));
  });
  if (mlir::succeeded(action())) return std::nullopt;
  return absl::StrJoin(errors, "\n");
}

}  // namespace

Workspace::Workspace(std::function<bool()> should_stop)
    : context_(mlir::MLIRContext::Threading::DISABLED) {
  context_.loadDialect<ApccDialect>();
  context_.printOpOnDiagnostic(false);
  if (!should_stop) return;
  context_.registerActionHandler(
      [this, should_stop = std::move(should_stop)](llvm::function_ref<void()> run,
                                                   const mlir::tracing::Action& action) {
        if (action.getTag() != mlir::PassExecutionAction::tag) return run();
        stopped_ = stopped_ || should_stop();
        if (!stopped_) run();
      });
}

absl::Status Workspace::Import(const proto::Program& program, const proto::Job& job) {
  ABSL_RETURN_IF_ERROR(ValidateJob(job));
  source_ = &program;
  if (NeedsJob(program, job)) {
    ABSL_ASSIGN_OR_RETURN(applied_, ApplyJob(program, job));
    source_ = &applied_;
  }
  ABSL_ASSIGN_OR_RETURN(lowered_,
                        LowerProgram(*source_, {job.dims().begin(), job.dims().end()}, context_,
                                     {job.stop_gradient().begin(), job.stop_gradient().end()}));
  if (const auto errors = Failure(context_, notes_, [&] { return mlir::verify(module()); })) {
    return absl::InternalError(absl::StrCat("the importer made an invalid op: ", *errors));
  }
  NameValues(lowered_);
  ABSL_RETURN_IF_ERROR(MarkOptimizerSettings(*source_, job, this->program()));
  ABSL_RETURN_IF_ERROR(SelectOutputs(*source_, job, lowered_));
  ABSL_RETURN_IF_ERROR(StopParameters(job, lowered_));
  return SelectTrained(*source_, job, this->program(), notes_);
}

absl::Status Workspace::Run(mlir::PassManager& passes, mlir::ModuleOp target) {
  const auto errors = Failure(context_, notes_, [&] { return passes.run(target); });
  if (stopped_) return absl::CancelledError("the compilation was stopped");
  return errors ? Invalid(*errors) : absl::OkStatus();
}

double MatmulFlops(ProgramOp program) {
  double flops = 0;
  const loop::Phases phases =
      MicrobatchesOf(program) > 1 ? loop::FindPhases(program) : loop::Phases();
  const double times = loop::BatchInMicrobatches(program);
  for (Computation op : program.getOps<Computation>()) {
    flops += op.getMatmulFlops() * (phases.lookup(op) == loop::Phase::kInLoop ? times : 1);
  }
  return flops;
}

void AddTrainingPasses(mlir::OpPassManager& passes, const proto::Job& job) {
  if (!job.has_optimizer()) return;
  const std::string option = JobToOption(job);
  passes.addPass(createAutodiffPass({option}));
  passes.addPass(createOptimizerPass({option}));
}

}  // namespace apcc
