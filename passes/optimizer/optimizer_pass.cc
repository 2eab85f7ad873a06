// Puts the update section together from the other files of this folder.
#include "ir/dialect/builder.h"
#include "ir/plan/training_names.h"
#include "llvm/ADT/SetVector.h"
#include "passes/optimizer/coefficients.h"
#include "passes/optimizer/gradient_norm.h"
#include "passes/optimizer/loss_scale.h"
#include "passes/optimizer/parameter_update.h"
#include "passes/optimizer/settings.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/weights/zero_settings.h"

namespace apcc {

#define GEN_PASS_DEF_OPTIMIZERPASS
#include "passes/passes.h.inc"

namespace {

// A gradient may simplify to a state itself, as that of sum(v * w) does. So the states that only
// maps and views lead from are assigned after every update has read them.
void AssignSourcesLast(ArrayRef<GradientOp> gradients, mlir::Block& body) {
  llvm::SetVector<Operation*> reached;
  for (GradientOp op : gradients) reached.insert(op.getValue().getDefiningOp());
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation* op = reached[i];
    if (llvm::isa<MapOp, WorkingCopyOp, StopGradientOp>(op) || IsView(op)) {
      for (Value operand : op->getOperands()) reached.insert(operand.getDefiningOp());
    } else if (auto state = llvm::dyn_cast<StateOp>(op)) {
      for (Operation* user : op->getUsers()) {
        auto assign = llvm::dyn_cast<AssignOp>(user);
        if (assign && assign.getState() == state) assign->moveBefore(&body, body.end());
      }
    }
  }
}

struct OptimizerPass : impl::OptimizerPassBase<OptimizerPass> {
  using Base::Base;

  void runOnOperation() override {
    if (mlir::failed(AppendUpdate(getOperation()))) signalPassFailure();
  }

  mlir::LogicalResult AppendUpdate(ProgramOp program) {
    const std::optional<proto::Job> given = JobFromOption(job.getValue(), program);
    if (!given) return mlir::failure();
    const proto::Optimizer settings = WithDefaults(given->optimizer());
    if (settings.kind() == proto::Optimizer::KIND_UNSPECIFIED) {
      return program.emitError("the job names no optimizer");
    }
    const auto gradients = llvm::to_vector(program.getOps<GradientOp>());
    for (GradientOp op : gradients) {
      const ElementType element = ElementTypeOf(op.getParameter());
      if (element != proto::F32 && element != proto::F64) {
        return op.emitError("a parameter of type ")
               << TypeName(element) << " cannot be trained without an f32 master";
      }
    }

    Builder b(program, program.getLoc());
    b.Create<SectionOp>("update");
    b.set_location(MakeLocation(&getContext(), {"optimizer", ""}));
    Value scale = FindLossScale(program);
    const std::vector<TrainedMesh> meshes = GroupByMesh(gradients, scale);
    const bool needs_norm = !gradients.empty() && (scale || settings.has_clip_norm());
    const std::vector<Verdict> verdicts = needs_norm ? JudgeGradients(b, settings, meshes, scale)
                                                     : std::vector<Verdict>(meshes.size());
    bool has_given_lr = false;
    for (auto [mesh, verdict] : llvm::zip(meshes, verdicts)) {
      if (mesh.gradients.empty()) continue;
      std::optional<Coefficients> coefficients;
      if (settings.kind() != proto::Optimizer::NONE)
        coefficients.emplace(b, settings, mesh, verdict);
      if (coefficients && !std::exchange(has_given_lr, true)) {
        OutputStatistic(b, plan::kLrStatistic, coefficients->lr());
      }
      SumOfSquares squares(mesh);
      for (GradientOp op : mesh.gradients) {
        Builder named(b.ops(), op.getLoc());
        if (!needs_norm) squares.Add(named, op.getValue());
        if (coefficients) BuildParameterUpdate(named, settings, op, *coefficients, verdict);
      }
      // Under ZeRO every rank has a term, and the host would have to hear from them all.
      if (!needs_norm) squares.Output(b, /*reduces=*/UsesZero(*given));
    }
    AssignSourcesLast(gradients, *program.getBody());
    for (GradientOp op : gradients) op.erase();
    return mlir::success();
  }
};

}  // namespace
}  // namespace apcc
