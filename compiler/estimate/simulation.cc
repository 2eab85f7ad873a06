#include "compiler/estimate/simulation.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/estimate/task_times.h"
#include "compiler/estimate/time_model.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc {

absl::StatusOr<SimulatedStep> SimulateStep(const plan::Plan& plan, const Cluster& cluster,
                                           const EstimateOptions& options) {
  if (cluster.devices() < plan.world_size()) {
    return Invalid("the plan has ", plan.world_size(), " ranks, but the cluster ",
                   Quoted(cluster.message().name()), " has only ",
                   Counted(cluster.devices(), "device"),
                   "; give a larger --cluster or a smaller mesh");
  }
  SimulatedStep step;
  const int64_t nodes = cluster.NodeOf(plan.world_size() - 1) + 1;
  step.classes = options.every_rank ? plan::RankClasses::EveryRank(plan)
                                    : plan::RankClasses::OfStep(plan, cluster.devices_per_node(),
                                                                cluster.NodeLabels(nodes));
  ABSL_ASSIGN_OR_RETURN(step.programs, plan::ClassPrograms(plan, step.classes));
  step.timelines = options.every_rank ? plan::Unroll(step.programs, plan::Phase::kStep)
                                      : plan::Condense(step.programs, step.classes);
  ABSL_RETURN_IF_ERROR(plan::FindPartners(step.classes, step.timelines));
  ABSL_RETURN_IF_ERROR(TimeStep(plan, cluster, options, step));
  return step;
}

absl::Status TimeStep(const plan::Plan& plan, const Cluster& cluster,
                      const EstimateOptions& options, SimulatedStep& step) {
  const RooflineModel rooflines(plan, cluster);
  const TimeModel& model = options.time_model != nullptr ? *options.time_model : rooflines;
  TaskTimes times(model, cluster, options.contention);
  ABSL_RETURN_IF_ERROR(times.Simulate(step.timelines));

  step.seconds = 0;
  step.busy.clear();
  for (const plan::Timeline& timeline : step.timelines) {
    for (const plan::Task& task : timeline.tasks) {
      step.seconds = std::max(step.seconds, task.finish);
    }
    step.busy.push_back({times.BusySeconds(timeline, /*kernels_only=*/true),
                         times.BusySeconds(timeline, /*kernels_only=*/false)});
  }
  step.passages = std::move(times).TakePassages();
  return absl::OkStatus();
}

}  // namespace apcc
