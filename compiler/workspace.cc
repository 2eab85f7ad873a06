#include "compiler/workspace.h"

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/job/job.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "passes/passes.h"

namespace apcc {
namespace {

absl::Status MarkLoss(ProgramOp program, std::string_view name) {
  std::vector<std::string> outputs;
  SmallVector<OutputOp> candidates;
  for (OutputOp output : program.getOps<OutputOp>()) {
    const TensorType type = TypeOf(output.getValue());
    outputs.push_back(absl::StrCat("'", output.getName().str(), "' ",
                                   TypeName(ElementTypeOf(type), type.getShape())));
    if (type.getNumElements() == 1 && IsFloat(ElementTypeOf(type)) &&
        (name.empty() || output.getName().str() == name)) {
      candidates.push_back(output);
    }
  }
  if (candidates.size() == 1) {
    candidates.front().setLoss(true);
    return absl::OkStatus();
  }
  std::string problem = absl::StrCat("the loss '", name, "' is not a scalar float output");
  if (name.empty()) {
    problem = candidates.empty()
                  ? "training needs a scalar float output; export the model with its loss"
                  : "several outputs could be the loss; choose one with --loss";
  }
  return absl::InvalidArgumentError(
      absl::StrCat(problem, ". The outputs are ", absl::StrJoin(outputs, ", ")));
}

// Runs `action`, and returns the errors that it reports.
std::optional<std::string> Failure(mlir::MLIRContext& context,
                                   llvm::function_ref<mlir::LogicalResult()> action) {
  std::vector<std::string> errors;
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
    const std::string name = SourceNameOf(diagnostic.getLocation()).name;
    errors.push_back(absl::StrCat(name.empty() ? "" : "'" + name + "': ", diagnostic.str()));
  });
  if (mlir::succeeded(action())) return std::nullopt;
  return absl::StrJoin(errors, "\n");
}

}  // namespace

Workspace::Workspace() : context_(mlir::MLIRContext::Threading::DISABLED) {
  context_.loadDialect<ApccDialect>();
  context_.printOpOnDiagnostic(false);
}

absl::Status Workspace::Import(const proto::Program& program, const proto::Job& job) {
  ABSL_RETURN_IF_ERROR(ValidateJob(job));
  ABSL_ASSIGN_OR_RETURN(lowered_,
                        LowerProgram(program, {job.dims().begin(), job.dims().end()}, context_));
  if (const auto errors = Failure(context_, [&] { return mlir::verify(module()); })) {
    return absl::InternalError(absl::StrCat("the importer made an invalid op: ", *errors));
  }
  return job.has_optimizer() ? MarkLoss(this->program(), job.loss()) : absl::OkStatus();
}

absl::Status Workspace::Run(mlir::PassManager& passes) {
  const auto errors = Failure(context_, [&] { return passes.run(module()); });
  return errors ? absl::InvalidArgumentError(*errors) : absl::OkStatus();
}

void AddTrainingPasses(mlir::OpPassManager& passes, const proto::Job& job) {
  if (!job.has_optimizer()) return;
  const proto::Optimizer& given = job.optimizer();
  OptimizerPassOptions options;
  options.kind = absl::AsciiStrToLower(proto::Optimizer::Kind_Name(given.kind()));
  if (given.kind() == proto::Optimizer::ADAMW) options.weight_decay = 0.01;
  if (given.has_lr()) options.lr = given.lr();
  if (given.has_weight_decay()) options.weight_decay = given.weight_decay();
  if (given.has_momentum()) options.momentum = given.momentum();
  if (given.has_beta1()) options.beta1 = given.beta1();
  if (given.has_beta2()) options.beta2 = given.beta2();
  if (given.has_epsilon()) options.epsilon = given.epsilon();
  passes.addPass(createAutodiffPass());
  passes.addPass(createOptimizerPass(options));
}

}  // namespace apcc
