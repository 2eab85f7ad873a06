#include "compiler/fit_memory.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "compiler/estimate/estimate.h"
#include "passes/recompute/search.h"
#include "passes/recompute/segments.h"

namespace apcc {
namespace {

// For each mesh, the number of its set of ranks.
std::vector<int> OwnersOfMeshes(ProgramOp program) {
  std::map<std::vector<int64_t>, int> numbers;
  std::vector<int> owners;
  for (MeshAttr mesh : program.getMeshesAttr().getAsRange<MeshAttr>()) {
    owners.push_back(numbers.try_emplace(mesh.getMesh().ranks(), numbers.size()).first->second);
  }
  return owners;
}

// Puts copies of the workspace's module in its place, and lowers them.
class Trials {
 public:
  Trials(Workspace& workspace, absl::FunctionRef<absl::Status()> lower)
      : workspace_(workspace),
        lower_(lower),
        meshes_(workspace.program().getMeshesAttr()),
        original_(std::move(workspace.lowered().module)) {}

  // For each mesh, the largest arena of a stage on it.
  absl::StatusOr<std::vector<int64_t>> Lower(const RecomputeChoice& choice) {
    if (choice != lowered_) {
      workspace_.lowered().module = original_->clone();
      SetRecomputeChoice(workspace_.program(), choice);
      ABSL_RETURN_IF_ERROR(lower_());
      lowered_ = choice;
    }
    std::vector<int64_t> bytes(meshes_.size());
    for (ProgramOp stage : workspace_.module().getOps<ProgramOp>()) {
      for (mlir::Attribute mesh : stage.getMeshesAttr()) {
        int64_t& most = bytes[llvm::find(meshes_, mesh) - meshes_.begin()];
        most = std::max(most, stage.getArenaBytes().value_or(0));
      }
    }
    if (std::ranges::max(bytes) < least_bytes_) {
      least_bytes_ = std::ranges::max(bytes);
      smallest_ = choice;
    }
    return bytes;
  }

  const RecomputeChoice& lowered() const { return lowered_; }
  const RecomputeChoice& smallest() const { return smallest_; }

 private:
  Workspace& workspace_;
  absl::FunctionRef<absl::Status()> lower_;
  mlir::ArrayAttr meshes_;
  mlir::OwningOpRef<mlir::ModuleOp> original_;
  RecomputeChoice lowered_;
  RecomputeChoice smallest_;
  int64_t least_bytes_ = std::numeric_limits<int64_t>::max();
};

}  // namespace

absl::StatusOr<plan::Plan> FitMemory(Workspace& workspace, const proto::Job& job,
                                     const Cluster& cluster,
                                     absl::FunctionRef<absl::Status()> lower,
                                     absl::FunctionRef<absl::StatusOr<plan::Plan>()> emit) {
  if (!job.has_optimizer() || !AsksFor(job, proto::RECOMPUTE_AUTO)) {
    ABSL_RETURN_IF_ERROR(lower());
    return emit();
  }
  const RecomputeChoice most = MostRecomputation(workspace.program(), job);
  const std::vector<int> owners = OwnersOfMeshes(workspace.program());
  Trials trials(workspace, lower);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<RecomputeChoice> finalists,
      FindLeastRecomputation(most, owners, cluster.memory_bytes(),
                             [&](const RecomputeChoice& choice) { return trials.Lower(choice); }));
  // The one that is still lowered goes first.
  if (finalists.back() == trials.lowered()) std::ranges::reverse(finalists);

  std::optional<plan::Plan> fastest;
  double least_seconds = std::numeric_limits<double>::infinity();
  for (const RecomputeChoice& choice : finalists) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> bytes, trials.Lower(choice));
    if (std::ranges::max(bytes) > cluster.memory_bytes()) continue;
    if (finalists.size() == 1) return emit();
    ABSL_ASSIGN_OR_RETURN(plan::Plan plan, emit());
    ABSL_ASSIGN_OR_RETURN(const Estimate estimate, EstimatePlan(plan, cluster));
    if (estimate.step_seconds >= least_seconds) continue;
    least_seconds = estimate.step_seconds;
    fastest = std::move(plan);
  }
  if (fastest) return *std::move(fastest);
  ABSL_RETURN_IF_ERROR(trials.Lower(RecomputeChoice(trials.smallest())).status());
  return emit();
}

}  // namespace apcc
