// Compiles the evaluation program of a training plan.
#ifndef APCC_COMPILER_EVALUATION_H_
#define APCC_COMPILER_EVALUATION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/workspace.h"
#include "ir/cluster/cluster.h"
#include "ir/layout/mesh.h"
#include "proto/plan.pb.h"

namespace apcc {

// The arguments must outlast it.
class EvaluationCompiler {
 public:
  // Copies the forward pass of `training`, which must have been through the layout passes only.
  EvaluationCompiler(const proto::Program& program, const proto::Job& job,
                     absl::Span<const Mesh> meshes, const Cluster& cluster, Workspace& training);

  // Sets `plan.evaluation` and adds notes, if the job trains and wants that.
  absl::Status AddTo(proto::Plan& plan) const;

 private:
  absl::Status Add(proto::Plan& plan) const;
  // Fails, with a reason that suits a note, if training would pay for the outputs.
  absl::StatusOr<proto::Plan> WithOtherOutputs(const proto::Plan& training) const;
  absl::StatusOr<proto::Plan> Lower(Workspace& workspace, mlir::ModuleOp forward) const;

  const proto::Program& program_;
  const proto::Job& job_;
  absl::Span<const Mesh> meshes_;
  const Cluster& cluster_;
  Workspace& training_;
  // Null if there is to be no evaluation.
  mlir::OwningOpRef<mlir::ModuleOp> forward_;
  // The model's outputs that training does not give.
  std::vector<std::string> other_outputs_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_EVALUATION_H_
