#include <optional>
#include <vector>

#include "absl/status/status_macros.h"
#include "ir/layout/layout_proto.h"
#include "passes/completion/explanation.h"
#include "passes/passes.h"
#include "passes/stages/balance.h"
#include "passes/stages/distribute.h"
#include "passes/stages/known_stages.h"
#include "passes/stages/stage_meshes.h"
#include "passes/stages/visits.h"
#include "passes/support/cluster_option.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"

namespace apcc {

#define GEN_PASS_DEF_PLACESTAGESPASS
#include "passes/passes.h.inc"

namespace {

// Each layout is shown on the first stage that has the value.
void MoveExplanation(ProgramOp program, const Mesh& first) {
  std::vector<ExplainedValue> values = TakeExplanation(program);
  if (values.empty()) return;
  llvm::DenseMap<mlir::Location, const Mesh*> meshes;
  for (Operation& op : *program.getBody()) {
    if (op.getNumResults() == 1) meshes.try_emplace(op.getLoc(), &ShardingOf(op.getResult(0)).mesh);
  }
  for (ExplainedValue& value : values) {
    Sharding layout = value.layout.getSharding();
    layout.mesh = *meshes.lookup_or(value.location, &first);
    value.layout = ShardingAttr::get(program.getContext(), layout);
  }
  AttachExplanation(program, values);
}

struct PlaceStagesPass : impl::PlaceStagesPassBase<PlaceStagesPass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return signalPassFailure();
    if (program.getMeshesAttr() && program.getMeshesAttr().size() > 1) {
      if (MicrobatchesOf(program) > 1) stages::SeparateVisits(program);
    } else if (const absl::Status status = PlaceAlongAxis(program, *settings); !status.ok()) {
      mlir::emitError(mlir::UnknownLoc::get(&getContext()), status.message());
      signalPassFailure();
    }
  }

  void Remark(std::string_view text) {
    mlir::emitRemark(mlir::UnknownLoc::get(&getContext()), text);
  }

  absl::Status PlaceAlongAxis(ProgramOp program, const proto::Job& settings) {
    if (settings.meshes().empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Mesh mesh, MeshFromProto(settings.meshes(0)));
    if (stages::WorkerCount(mesh, settings.pipeline()) == 1) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Cluster machines, ClusterFromOption(cluster.getValue()));

    const stages::ModelGraph graph = stages::ReadModelGraph(program);
    std::optional<stages::Places> places = stages::TakeKnownStages(program, graph);
    if (!places) {
      ABSL_ASSIGN_OR_RETURN(stages::Balance balance,
                            stages::BalanceStages(program, graph, mesh, settings, machines));
      places = std::move(balance.places);
      Remark(balance.summary);
      if (MicrobatchesOf(program) == 1) {
        Remark("with one micro-batch, only one stage works at a time; add --microbatches");
      }
    }
    const std::vector<Mesh> meshes = stages::StageMeshes(mesh, settings.pipeline());
    stages::MeshWriter writer(meshes);
    stages::Distribute(graph, *places, writer);
    stages::ListMeshes(program, meshes);
    MoveExplanation(program, meshes.front());
    return absl::OkStatus();
  }
};

}  // namespace
}  // namespace apcc
