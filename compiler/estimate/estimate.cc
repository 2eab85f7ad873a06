#include "compiler/estimate/estimate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "compiler/estimate/groups.h"
#include "compiler/estimate/simulation.h"
#include "compiler/estimate/time_model.h"
#include "compiler/estimate/whole_bytes.h"
#include "ir/plan/timeline.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using plan::Collective;
using plan::Plan;
using plan::Timeline;

void ForEachCalled(const plan::RankProgram& program,
                   absl::FunctionRef<void(const plan::Instruction&, int calls)> visit) {
  const std::vector<int> calls = plan::CountCalls(program);
  for (size_t s = 0; s < calls.size(); ++s) {
    if (calls[s] == 0) continue;
    for (const plan::Instruction& instruction : program.sections[s].instructions) {
      visit(instruction, calls[s]);
    }
  }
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
    const std::vector<Timeline>& timelines, const TimeModel& model,
    absl::FunctionRef<Key(const plan::Instruction&, const Collective&)> key_of) {
  std::map<Key, Total> most;
  for (const Timeline& timeline : timelines) {
    const int64_t rank = timeline.program->rank;
    std::map<Key, Total> totals;
    ForEachCalled(*timeline.program, [&](const plan::Instruction& instruction, int calls) {
      const auto* collective = std::get_if<Collective>(&instruction.operation);
      if (collective == nullptr || !MeetsOtherRanks(*collective, rank)) return;
      Total& total = totals[key_of(instruction, *collective)];
      total.bytes += calls * BytesReceived(instruction, rank);
      total.calls += calls;
      total.seconds += calls * model.Seconds(instruction, rank);
    });
    for (const auto& [key, total] : totals) most[key] = std::max(most[key], total);
  }
  return most;
}

std::vector<Traffic> TrafficOf(const Plan& plan, const std::vector<Timeline>& timelines,
                               const TimeModel& model) {
  using Key = std::pair<proto::CollectiveKind, std::vector<std::string>>;
  const std::map<Key, Total> totals = BusiestTotals<Key>(
      timelines, model, [&](const plan::Instruction&, const Collective& collective) {
        return Key{collective.kind, AxisNames(plan, collective)};
      });
  std::vector<Traffic> traffic;
  traffic.reserve(totals.size());
  for (const auto& [key, total] : totals) {
    traffic.push_back({key.first, key.second, total.calls, WholeBytes(total.bytes)});
  }
  return traffic;
}

std::vector<ReshardCost> ReshardsOf(const Plan& plan, const std::vector<Timeline>& timelines,
                                    const TimeModel& model) {
  using Key = std::tuple<std::string, std::string, proto::CollectiveKind, std::vector<std::string>>;
  const std::map<Key, Total> totals = BusiestTotals<Key>(
      timelines, model, [&](const plan::Instruction& instruction, const Collective& collective) {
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

// The type in which the busiest rank does most of its matmul FLOPs.
ElementType MainMatMulType(const std::vector<Timeline>& timelines) {
  std::pair<double, ElementType> most{0, proto::F32};
  for (const Timeline& timeline : timelines) {
    std::map<ElementType, double> flops;
    ForEachCalled(*timeline.program, [&](const plan::Instruction& instruction, int calls) {
      const double more = calls * MatMulFlops(instruction);
      if (more == 0) return;
      const ElementType type = instruction.inputs[0].type;
      most = std::max(most, {flops[type] += more, type});
    });
  }
  return most.second;
}

void AddTimes(const Plan& plan, const Cluster& cluster, const SimulatedStep& step,
              Estimate& estimate) {
  // A stage works for as long as its busiest rank does. What its others wait for is not a bubble,
  // and nor is a transfer that is under way.
  std::vector<double> stage_busy(plan.message().stages_size());
  for (size_t c = 0; c < step.programs.size(); ++c) {
    double& stage = stage_busy[step.programs[c].stage];
    stage = std::max(stage, step.busy[c].all);
  }
  const auto [compute, busy] = std::ranges::max(step.busy);
  estimate.step_seconds = step.seconds;
  estimate.compute_seconds = compute;
  estimate.exposed_communication_seconds = std::max(0.0, busy - compute);
  if (estimate.step_seconds == 0) return;

  const ElementType type = MainMatMulType(step.timelines);
  double peak_flops = 0;
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    peak_flops += cluster.Kernels(rank).PeakFlops(type);
  }
  estimate.mfu = plan.message().model_flops() / (estimate.step_seconds * peak_flops);
  if (stage_busy.size() == 1) return;
  for (double seconds : stage_busy) {
    estimate.bubble_fraction +=
        std::max(0.0, 1 - seconds / estimate.step_seconds) / static_cast<double>(stage_busy.size());
  }
}

}  // namespace

absl::StatusOr<Estimate> EstimatePlan(const Plan& plan, const Cluster& cluster,
                                      const EstimateOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const SimulatedStep step, SimulateStep(plan, cluster, options));
  const std::vector<Timeline>& timelines = step.timelines;
  const RooflineModel rooflines(plan, cluster);
  const TimeModel& model = options.time_model != nullptr ? *options.time_model : rooflines;

  Estimate estimate{.cluster_name = Printable(cluster.message().name()),
                    .ranks = plan.world_size(),
                    .mesh = AllAxes(plan),
                    .collectives = TrafficOf(plan, timelines, model),
                    .reshards = ReshardsOf(plan, timelines, model)};
  AddTimes(plan, cluster, step, estimate);
  estimate.device_memory_bytes = cluster.memory_bytes(0);
  for (const plan::RankProgram& program : step.programs) {
    const int64_t device_bytes = cluster.memory_bytes(program.rank);
    estimate.fits = estimate.fits && program.arena_bytes <= device_bytes;
    estimate.excess_bytes = std::max(estimate.excess_bytes, program.arena_bytes - device_bytes);
    if (program.arena_bytes > estimate.peak_memory_bytes ||
        (program.arena_bytes == estimate.peak_memory_bytes &&
         device_bytes < estimate.device_memory_bytes)) {
      estimate.peak_memory_bytes = program.arena_bytes;
      estimate.device_memory_bytes = device_bytes;
    }
    estimate.model_state_bytes =
        std::max(estimate.model_state_bytes, ModelStateBytes(plan, program.rank));
  }
  return estimate;
}

}  // namespace apcc
