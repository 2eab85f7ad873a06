// A model's IR with the MLIR context that owns it, and the steps that the compiler and the oracle
// share.
#ifndef APCC_COMPILER_WORKSPACE_H_
#define APCC_COMPILER_WORKSPACE_H_

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "compiler/import/lower_program.h"
#include "ir/dialect/ops.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/Pass/PassManager.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

class Workspace {
 public:
  // Once `should_stop` says so, passes are skipped and Run fails with Cancelled.
  explicit Workspace(std::function<bool()> should_stop = nullptr);

  // Checks the job, lowers the program, and applies what the job says of parameters, outputs and
  // gradients.
  absl::Status Import(const proto::Program& program, const proto::Job& job);
  // A pass's error becomes InvalidArgument, under the source name of its op.
  absl::Status Run(mlir::PassManager& passes) { return Run(passes, module()); }
  // The same for a copy of the module.
  absl::Status Run(mlir::PassManager& passes, mlir::ModuleOp target);

  // The imported program, with the job's parameters. It may be the caller's own.
  const proto::Program& source() const { return *source_; }
  // The passes' remarks.
  const std::vector<std::string>& notes() const { return notes_; }
  mlir::MLIRContext& context() { return context_; }
  LoweredProgram& lowered() { return lowered_; }
  mlir::ModuleOp module() const { return *lowered_.module; }
  // The one program, until it is split into stages.
  ProgramOp program() const { return *module().getOps<ProgramOp>().begin(); }

 private:
  mlir::MLIRContext context_;
  LoweredProgram lowered_;
  const proto::Program* source_ = nullptr;
  proto::Program applied_;
  std::vector<std::string> notes_;
  bool stopped_ = false;
};

double MatmulFlops(ProgramOp program);

// Adds autodiff and the optimizer, if the job has one.
void AddTrainingPasses(mlir::OpPassManager& passes, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_COMPILER_WORKSPACE_H_
