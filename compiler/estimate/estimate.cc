#include "compiler/estimate/estimate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/estimate/time_model.h"
#include "ir/plan/timeline.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using plan::Collective;
using plan::Plan;
using plan::Task;
using plan::Timeline;

// Sums of bytes are kept as doubles, which cannot overflow.
int64_t WholeBytes(double bytes) { return std::llround(std::min(bytes, 0x1p62)); }

// Whether the plan's meshes are the stages along an axis of the job's one mesh.
bool HasStageAxis(const Plan& plan) {
  const proto::Job& job = plan.message().job();
  return !job.pipeline().axis().empty() && job.meshes_size() == 1;
}

std::string AxisName(const Plan& plan, const Mesh& mesh, size_t axis) {
  const std::string& name = mesh.axes()[axis].name;
  return plan.meshes().size() > 1 && !HasStageAxis(plan) ? absl::StrCat(mesh.name(), ".", name)
                                                         : name;
}

std::vector<Mesh::Axis> AllAxes(const Plan& plan) {
  std::vector<Mesh::Axis> axes;
  if (HasStageAxis(plan)) {
    for (const proto::Mesh::Axis& axis : plan.message().job().meshes(0).axes()) {
      axes.push_back({axis.name(), axis.size()});
    }
    return axes;
  }
  for (const Mesh& mesh : plan.meshes()) {
    for (size_t a = 0; a < mesh.axes().size(); ++a) {
      axes.push_back({AxisName(plan, mesh, a), mesh.axes()[a].size});
    }
  }
  return axes;
}

// In the mesh's order. A part of an axis goes by the name of the axis.
std::vector<std::string> AxisNames(const Plan& plan, const Collective& collective) {
  const Mesh& mesh = plan.meshes()[collective.mesh];
  if (HasStageAxis(plan) && collective.kind == proto::SEND_RECV &&
      plan.shardings()[collective.moves[0].to].mesh != mesh) {
    return {plan.message().job().pipeline().axis()};
  }
  std::vector<std::string> names;
  for (int a = 0; a < std::ssize(mesh.axes()); ++a) {
    if (std::ranges::count(collective.axes, a, &AxisRef::axis) > 0) {
      names.push_back(AxisName(plan, mesh, a));
    }
  }
  return names;
}

bool MeetsOtherRanks(const Collective& collective, int64_t rank) {
  auto remote = [&](const Message& message) { return message.peer != rank; };
  return collective.group.size() > 1 || std::ranges::any_of(collective.moves[0].sends, remote) ||
         std::ranges::any_of(collective.moves[0].receives, remote);
}

struct Total {
  double bytes = 0;
  int64_t calls = 0;
  double seconds = 0;
  auto operator<=>(const Total&) const = default;
};

// Sums the collectives that have the same key, and keeps each sum of the rank that receives most.
template <typename Key>
std::map<Key, Total> BusiestTotals(
    const std::vector<Timeline>& timelines,
    absl::FunctionRef<Key(const plan::Instruction&, const Collective&)> key_of) {
  std::map<Key, Total> most;
  for (const Timeline& timeline : timelines) {
    const int64_t rank = timeline.program->rank;
    std::map<Key, Total> totals;
    for (const Task& task : timeline.tasks) {
      const auto* collective = std::get_if<Collective>(&task.instruction->operation);
      if (collective == nullptr || !MeetsOtherRanks(*collective, rank)) continue;
      Total& total = totals[key_of(*task.instruction, *collective)];
      total.bytes += BytesReceived(*task.instruction, rank);
      ++total.calls;
      total.seconds += task.finish - task.start;
    }
    for (const auto& [key, total] : totals) most[key] = std::max(most[key], total);
  }
  return most;
}

std::vector<Traffic> TrafficOf(const Plan& plan, const std::vector<Timeline>& timelines) {
  using Key = std::pair<proto::CollectiveKind, std::vector<std::string>>;
  const std::map<Key, Total> totals =
      BusiestTotals<Key>(timelines, [&](const plan::Instruction&, const Collective& collective) {
        return Key{collective.kind, AxisNames(plan, collective)};
      });
  std::vector<Traffic> traffic;
  traffic.reserve(totals.size());
  for (const auto& [key, total] : totals) {
    traffic.push_back({key.first, key.second, total.calls, WholeBytes(total.bytes)});
  }
  return traffic;
}

std::vector<ReshardCost> ReshardsOf(const Plan& plan, const std::vector<Timeline>& timelines) {
  using Key = std::tuple<std::string, std::string, proto::CollectiveKind, std::vector<std::string>>;
  const std::map<Key, Total> totals = BusiestTotals<Key>(
      timelines, [&](const plan::Instruction& instruction, const Collective& collective) {
        return Key{instruction.name, instruction.module, collective.kind,
                   AxisNames(plan, collective)};
      });
  std::vector<ReshardCost> reshards;
  reshards.reserve(totals.size());
  for (const auto& [key, total] : totals) {
    const auto& [name, module, kind, axes] = key;
    reshards.push_back(
        {name, module, kind, axes, total.calls, WholeBytes(total.bytes), total.seconds});
  }
  // To the nanosecond, so that rounding in the simulated clock does not order equal costs.
  std::ranges::stable_sort(reshards, std::greater(),
                           [](const ReshardCost& cost) { return std::round(cost.seconds * 1e9); });
  return reshards;
}

int64_t ModelStateBytes(const Plan& plan, int64_t rank) {
  auto bytes_of = [&](const auto& held) {
    const Sharding& sharding = plan.shardings()[held.sharding()];
    if (!sharding.mesh.Contains(rank)) return 0.0;
    const int64_t elements = ElementCount(sharding.LocalShape(sharding.mesh.CoordinatesOf(rank)));
    return static_cast<double>(elements) * ByteWidth(held.type());
  };
  double bytes = 0;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.role() == proto::Tensor::OPTIMIZER_STATE) bytes += bytes_of(tensor);
    if (tensor.role() != proto::Tensor::PARAMETER) continue;
    double stored = bytes_of(tensor);
    if (tensor.trained() && tensor.gradients().empty()) bytes += stored;
    for (const proto::Tensor::Copy& gradient : tensor.gradients()) bytes += bytes_of(gradient);
    for (const proto::Tensor::Copy& copy : tensor.working_copies()) {
      // A shard of the copy's own type is no master, but a part of the same parameter.
      if (copy.type() == tensor.type() && bytes_of(copy) > 0) stored = 0;
      bytes += bytes_of(copy);
    }
    bytes += stored;
  }
  return WholeBytes(bytes);
}

// For how long at least one kernel runs, or at least one task of any kind.
double BusySeconds(const Timeline& timeline, bool kernels_only) {
  std::vector<std::pair<double, double>> spans;
  for (const Task& task : timeline.tasks) {
    if (kernels_only && std::holds_alternative<Collective>(task.instruction->operation)) continue;
    spans.emplace_back(task.start, task.finish);
  }
  std::ranges::sort(spans);
  double busy = 0;
  double reached = 0;
  for (const auto& [start, finish] : spans) {
    busy += std::max(0.0, finish - std::max(start, reached));
    reached = std::max(reached, finish);
  }
  return busy;
}

// The type in which the busiest rank does most of its matmul FLOPs.
ElementType MainMatMulType(const std::vector<Timeline>& timelines) {
  std::pair<double, ElementType> most{0, proto::F32};
  for (const Timeline& timeline : timelines) {
    std::map<ElementType, double> flops;
    for (const Task& task : timeline.tasks) {
      const double more = MatMulFlops(*task.instruction);
      if (more == 0) continue;
      const ElementType type = task.instruction->inputs[0].type;
      most = std::max(most, {flops[type] += more, type});
    }
  }
  return most.second;
}

void AddTimes(const Plan& plan, const Cluster& cluster, const std::vector<Timeline>& timelines,
              Estimate& estimate) {
  // A stage works for as long as its busiest rank does. What its others wait for is not a bubble.
  std::vector<double> stage_busy(plan.message().stages_size());
  std::pair<double, double> longest_compute_and_busy;
  for (const Timeline& timeline : timelines) {
    for (const Task& task : timeline.tasks) {
      estimate.step_seconds = std::max(estimate.step_seconds, task.finish);
    }
    const double busy = BusySeconds(timeline, /*kernels_only=*/false);
    double& stage = stage_busy[timeline.program->stage];
    stage = std::max(stage, busy);
    longest_compute_and_busy =
        std::max(longest_compute_and_busy, {BusySeconds(timeline, /*kernels_only=*/true), busy});
  }
  const auto [compute, busy] = longest_compute_and_busy;
  estimate.compute_seconds = compute;
  estimate.exposed_communication_seconds = std::max(0.0, busy - compute);
  if (estimate.step_seconds == 0) return;

  estimate.mfu = plan.message().model_flops() /
                 (estimate.step_seconds * static_cast<double>(plan.world_size()) *
                  cluster.PeakFlops(MainMatMulType(timelines)));
  if (stage_busy.size() == 1) return;
  for (double seconds : stage_busy) {
    estimate.bubble_fraction +=
        std::max(0.0, 1 - seconds / estimate.step_seconds) / static_cast<double>(stage_busy.size());
  }
}

}  // namespace

absl::StatusOr<Estimate> EstimatePlan(const Plan& plan, const Cluster& cluster,
                                      const EstimateOptions& options) {
  const std::string cluster_name = Printable(cluster.message().name());
  if (cluster.devices() < plan.world_size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the plan has ", plan.world_size(), " ranks, but the cluster '", cluster_name,
        "' has only ", cluster.devices(), cluster.devices() == 1 ? " device" : " devices",
        "; give a larger --cluster or a smaller mesh"));
  }
  const plan::RankClasses classes = options.every_rank
                                        ? plan::RankClasses::EveryRank(plan)
                                        : plan::RankClasses::Of(plan, cluster.devices_per_node());
  ABSL_ASSIGN_OR_RETURN(const std::vector<plan::RankProgram> programs,
                        plan::ClassPrograms(plan, classes));
  std::vector<Timeline> timelines = plan::Unroll(programs, plan::Phase::kStep);
  ABSL_RETURN_IF_ERROR(plan::FindPartners(classes, timelines));
  const RooflineModel rooflines(cluster);
  const TimeModel& model = options.time_model != nullptr ? *options.time_model : rooflines;
  ABSL_RETURN_IF_ERROR(plan::Simulate(
      timelines, [&](const plan::RankProgram& program, const plan::Instruction& instruction) {
        return model.Seconds(instruction, program.rank);
      }));

  Estimate estimate{.cluster_name = cluster_name,
                    .ranks = plan.world_size(),
                    .mesh = AllAxes(plan),
                    .device_memory_bytes = cluster.memory_bytes(),
                    .collectives = TrafficOf(plan, timelines),
                    .reshards = ReshardsOf(plan, timelines)};
  AddTimes(plan, cluster, timelines, estimate);
  for (const plan::RankProgram& program : programs) {
    estimate.peak_memory_bytes = std::max(estimate.peak_memory_bytes, program.arena_bytes);
    estimate.model_state_bytes =
        std::max(estimate.model_state_bytes, ModelStateBytes(plan, program.rank));
  }
  estimate.fits = estimate.peak_memory_bytes <= estimate.device_memory_bytes;
  return estimate;
}

}  // namespace apcc
