#include "passes/stages/balance.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/pipeline/built_in.h"
#include "passes/recompute/segments.h"
#include "passes/stages/cut_choice.h"
#include "passes/stages/cut_summary.h"
#include "passes/stages/layers.h"
#include "passes/stages/stage_meshes.h"
#include "passes/support/microbatches.h"
#include "support/errors.h"

namespace apcc::stages {
namespace {

constexpr llvm::StringLiteral kLimitAttr = "apcc.stage_memory";
constexpr llvm::StringLiteral kReportAttr = "apcc.cut_report";

constexpr double kNotableUnevenness = 1.05;

// Estimates of memory may be some percent high, and uneven stages cost much. So the first cuts may
// exceed the limit by a twelfth, and the finished plan shows whether they must be made again.
int64_t WithDoubt(int64_t bytes) {
  return bytes + std::min(bytes / 12, std::numeric_limits<int64_t>::max() - bytes);
}

// For each stage, under the job's schedule.
std::vector<int> CountInFlight(int stages, int workers, int microbatches, const proto::Job& job) {
  using pipeline::Work;
  std::vector<int> most(stages, 1);
  if (!job.has_optimizer() || microbatches == 1) return most;
  pipeline::Problem problem{.microbatches = microbatches, .overlaps = !job.no_overlap()};
  for (int stage = 0; stage < stages; ++stage) {
    problem.chunks.push_back({.worker = stage % workers, .forward_to_weight_bytes = 1});
  }
  const absl::StatusOr<pipeline::Table> table =
      job.pipeline().table().empty() ? BuiltInTable(problem, job.pipeline().schedule())
                                     : ParseTable(problem, job.pipeline());
  // A job's table is judged later.
  if (!table.ok()) return std::vector<int>(stages, microbatches);
  // Zero-bubble puts weight gradients off only as far as 1F1B's memory allows.
  const Work last = job.pipeline().table().empty() || !pipeline::SplitsBackward(job.pipeline())
                        ? Work::kBackward
                        : Work::kWeightGradient;
  std::vector<int> now(stages);
  for (const auto& [work, stage, microbatch] : std::views::join(*table)) {
    if (work == Work::kForward) most[stage] = std::max(most[stage], ++now[stage]);
    if (work == last) --now[stage];
  }
  return most;
}

bool CrossesNodes(const Mesh& mesh, const proto::Job& job, const Cluster& cluster) {
  const AxisRef axis = mesh.WholeAxis(mesh.FindAxis(job.pipeline().axis()).value_or(0));
  return cluster.SpreadOf(mesh.Group(mesh.ranks().front(), {axis})).nodes > 1;
}

absl::Status CannotCut(ArrayRef<LayerOps> layers, int64_t stages) {
  if (llvm::any_of(layers, [](const LayerOps& layer) { return layer.stage.has_value(); })) {
    return Invalid(
        "the modules that the job places leave one of the ", stages,
        " stages without a layer; place a module in each, or leave enough layers between them");
  }
  return Invalid("the pipeline has ", stages,
                 " stages, virtual ones included, but the model has only ", layers.size(),
                 layers.size() == 1 ? " layer" : " layers",
                 " to share among them; use a shorter axis or fewer --virtual-stages");
}

// What the cuts may count on, from the least to the most.
std::vector<proto::Recompute> Recomputations(const proto::Job& job) {
  std::vector<proto::Recompute> modes = {proto::RECOMPUTE_NONE};
  if (!job.has_optimizer() || !AsksFor(job, proto::RECOMPUTE_AUTO)) return modes;
  if (job.attention() == proto::Job::UNFUSED) modes.push_back(proto::RECOMPUTE_SELECTIVE);
  modes.push_back(proto::RECOMPUTE_FULL);
  return modes;
}

}  // namespace

absl::StatusOr<Balance> BalanceStages(ProgramOp program, const ModelGraph& graph, const Mesh& mesh,
                                      const proto::Job& job, const Cluster& cluster) {
  const int64_t stages = StageCount(mesh, job.pipeline());
  const Pins pins = FindPins(graph, job);
  ABSL_ASSIGN_OR_RETURN(const std::vector<LayerOps> layers, FindLayers(graph, pins, stages));
  if (std::ssize(layers) < stages) return CannotCut(layers, stages);

  const auto limit = program->getAttrOfType<mlir::IntegerAttr>(kLimitAttr);
  Workers workers{WorkerCount(mesh, job.pipeline()),
                  limit ? limit.getInt() : WithDoubt(cluster.memory_bytes())};
  workers.in_flight =
      CountInFlight(static_cast<int>(stages), workers.count, MicrobatchesOf(program), job);
  CostSettings settings{job, cluster, ShardingOf(graph[layers[0].ops[0]].op->getResult(0)).mesh,
                        CrossesNodes(mesh, job, cluster)};
  std::vector<Chain> chains;
  for (const proto::Recompute mode : Recomputations(job)) {
    settings.assumed = mode;
    chains.push_back(MakeChain(graph, layers, EstimateOps(program, graph, settings)));
  }
  const std::optional<CutChoice> cuts = ChooseCuts(chains, workers);
  if (!cuts) return CannotCut(layers, stages);

  const bool is_uneven = cuts->unevenness > kNotableUnevenness;
  program->setDiscardableAttr(
      kReportAttr, mlir::Builder(program).getDenseI64ArrayAttr(
                       {cuts->least_peak_bytes, workers.memory_bytes, is_uneven ? 1 : 0}));
  Places places(graph.size(), kNowhere);
  for (int stage = 0; stage < stages; ++stage) {
    for (int layer = cuts->bounds[stage]; layer < cuts->bounds[stage + 1]; ++layer) {
      for (const int n : layers[layer].ops) places[n] = stage;
    }
  }
  PlaceTheRest(graph, places);
  std::string summary = SummarizeCuts(graph, layers, chains.front(), cuts->bounds);
  if (is_uneven && chains.size() == 1) {
    absl::StrAppendFormat(&summary,
                          ". To save memory, the slowest has %.0f%% more work than it need have; "
                          "try --recompute auto, --zero or --sequence-parallel",
                          100 * (cuts->unevenness - 1));
  }
  return Balance{std::move(places), std::move(summary)};
}

void LimitStageMemory(ProgramOp program, int64_t bytes) {
  program->setDiscardableAttr(kLimitAttr, mlir::Builder(program).getI64IntegerAttr(bytes));
}

std::optional<CutReport> TakeCutReport(ProgramOp program) {
  program->removeDiscardableAttr(kLimitAttr);
  const auto numbers =
      llvm::cast_if_present<mlir::DenseI64ArrayAttr>(program->removeDiscardableAttr(kReportAttr));
  if (!numbers) return std::nullopt;
  return CutReport{numbers[0], numbers[1], numbers[2] != 0};
}

}  // namespace apcc::stages
