#include "compiler/estimate/task_times.h"

#include <algorithm>
#include <variant>

#include "absl/status/status_macros.h"
#include "compiler/estimate/task_kinds.h"
#include "proto/cluster.pb.h"

namespace apcc {
namespace {

using plan::Task;
using Span = std::pair<double, double>;

// The result ascends, and no two of its spans touch.
std::vector<Span> Merged(std::vector<Span> spans) {
  std::ranges::sort(spans);
  std::vector<Span> merged;
  for (const auto& [start, finish] : spans) {
    if (merged.empty() || merged.back().second < start) merged.emplace_back(start, finish);
    merged.back().second = std::max(merged.back().second, finish);
  }
  return merged;
}

double Covered(std::vector<Span> spans) {
  double seconds = 0;
  for (const auto& [start, finish] : Merged(std::move(spans))) seconds += finish - start;
  return seconds;
}

}  // namespace

absl::Status TaskTimes::Simulate(std::vector<plan::Timeline>& timelines) {
  std::vector<double> overlap_slowdowns;
  for (const plan::Timeline& timeline : timelines) {
    overlap_slowdowns.push_back(cluster_.DeviceOf(timeline.program->rank).overlap_slowdown());
    for (const std::vector<plan::Passage>& passages : timeline.passages) {
      for (const plan::Passage& passage : passages) {
        ABSL_RETURN_IF_ERROR(Price(*timeline.program, passage));
      }
    }
  }
  auto demand_of = [&](const plan::RankProgram& program, const Task& task) {
    return DemandOf(program, task);
  };
  if (with_contention_) return SimulateContention(timelines, overlap_slowdowns, demand_of);
  return plan::Simulate(timelines, [&](const plan::RankProgram& program, const Task& task) {
    return demand_of(program, task).seconds;
  });
}

double TaskTimes::BusySeconds(const plan::Timeline& timeline, bool kernels_only) const {
  std::vector<std::pair<Span, const Task*>> tasks;
  for (const Task& task : timeline.tasks) {
    if (task.finish == task.start || (kernels_only && IsCollective(task))) continue;
    tasks.push_back({{task.start, task.finish}, &task});
  }
  std::ranges::sort(tasks);
  double busy = 0;
  // Takes the tasks in runs that overlap. Most passages stand alone, and need not be looked into.
  for (size_t first = 0, end = 0; first < tasks.size(); first = end) {
    auto [start, finish] = tasks[first].first;
    for (end = first + 1; end < tasks.size() && tasks[end].first.first < finish; ++end) {
      finish = std::max(finish, tasks[end].first.second);
    }
    if (!kernels_only) {
      busy += finish - start;
    } else if (end == first + 1) {
      const plan::Passage* passage = tasks[first].second->passage;
      busy += (finish - start) * (passage != nullptr ? passages_.at(passage).demand.kernels : 1);
    } else {
      Spans spans;
      for (size_t i = first; i < end; ++i) AddKernelSpans(*tasks[i].second, spans);
      busy += Covered(std::move(spans));
    }
  }
  return busy;
}

absl::Status TaskTimes::Price(const plan::RankProgram& program, const plan::Passage& passage) {
  std::vector<plan::Timeline> alone;
  alone.push_back(plan::UnrollOnce(program, passage.instructions));
  ABSL_RETURN_IF_ERROR(Simulate(alone));
  const double seconds = alone[0].tasks.back().finish;
  PassageTimes times{{.seconds = seconds}};
  Spans collectives;
  for (const Task& task : alone[0].tasks) {
    if (task.finish == task.start) continue;
    (IsCollective(task) ? collectives : times.kernels).emplace_back(task.start, task.finish);
    const Demand own = DemandOf(program, task);
    times.demand.local_link += own.local_link * own.seconds / seconds;
    times.demand.network += own.network * own.seconds / seconds;
  }
  if (seconds > 0) {
    times.kernels = Merged(std::move(times.kernels));
    times.demand.kernels = Covered(times.kernels) / seconds;
    times.demand.collectives = Covered(std::move(collectives)) / seconds;
  }
  passages_[&passage] = std::move(times);
  alone_[&passage] = std::move(alone[0]);
  return absl::OkStatus();
}

Demand TaskTimes::DemandOf(const plan::RankProgram& program, const Task& task) {
  if (task.passage != nullptr) return passages_.at(task.passage).demand;
  const auto [entry, is_new] = instructions_.try_emplace(task.instruction);
  Demand& demand = entry->second;
  if (!is_new) return demand;
  demand.seconds = model_.Seconds(*task.instruction, program.rank);
  if (IsCollective(task)) {
    const TimeModel::LinkShares shares = model_.SharesOfLinks(*task.instruction, program.rank);
    demand.collectives = 1;
    demand.local_link = shares.local;
    demand.network = shares.network;
  } else {
    demand.kernels = 1;
  }
  return demand;
}

void TaskTimes::AddKernelSpans(const Task& task, Spans& spans) const {
  if (task.passage == nullptr) {
    spans.emplace_back(task.start, task.finish);
    return;
  }
  const PassageTimes& times = passages_.at(task.passage);
  const double stretch = (task.finish - task.start) / times.demand.seconds;
  for (const auto& [start, finish] : times.kernels) {
    spans.emplace_back(task.start + start * stretch, task.start + finish * stretch);
  }
}

}  // namespace apcc
