#include "compiler/estimate/task_times.h"

#include <algorithm>
#include <variant>

#include "absl/status/status_macros.h"

namespace apcc {

absl::Status TaskTimes::Simulate(std::vector<plan::Timeline>& timelines) {
  for (const plan::Timeline& timeline : timelines) {
    for (const std::vector<plan::Passage>& passages : timeline.passages) {
      for (const plan::Passage& passage : passages) {
        ABSL_RETURN_IF_ERROR(Price(*timeline.program, passage));
      }
    }
  }
  return plan::Simulate(timelines, [&](const plan::RankProgram& program, const plan::Task& task) {
    if (task.passage != nullptr) return passages_.at(task.passage).seconds;
    const auto [seconds, is_new] = instructions_.try_emplace(task.instruction);
    if (is_new) seconds->second = model_.Seconds(*task.instruction, program.rank);
    return seconds->second;
  });
}

double TaskTimes::BusySeconds(const plan::Timeline& timeline, bool kernels_only) const {
  double busy = 0;
  for (const auto& [start, finish] : BusySpans(timeline, kernels_only)) busy += finish - start;
  return busy;
}

absl::Status TaskTimes::Price(const plan::RankProgram& program, const plan::Passage& passage) {
  std::vector<plan::Timeline> alone;
  alone.push_back(plan::UnrollOnce(program, passage.instructions));
  ABSL_RETURN_IF_ERROR(Simulate(alone));
  passages_[&passage] = {alone[0].tasks.back().finish, BusySpans(alone[0], /*kernels_only=*/true),
                         BusySpans(alone[0], /*kernels_only=*/false)};
  alone_[&passage] = std::move(alone[0]);
  return absl::OkStatus();
}

TaskTimes::Spans TaskTimes::BusySpans(const plan::Timeline& timeline, bool kernels_only) const {
  Spans spans;
  for (const plan::Task& task : timeline.tasks) {
    if (task.finish == task.start) continue;
    if (task.passage != nullptr) {
      const PassageTimes& times = passages_.at(task.passage);
      for (const auto& [start, finish] : kernels_only ? times.kernels : times.all) {
        spans.emplace_back(task.start + start, task.start + finish);
      }
    } else if (!kernels_only ||
               !std::holds_alternative<plan::Collective>(task.instruction->operation)) {
      spans.emplace_back(task.start, task.finish);
    }
  }
  std::ranges::sort(spans);
  Spans merged;
  for (const auto& [start, finish] : spans) {
    if (merged.empty() || merged.back().second < start) merged.emplace_back(start, finish);
    merged.back().second = std::max(merged.back().second, finish);
  }
  return merged;
}

}  // namespace apcc
