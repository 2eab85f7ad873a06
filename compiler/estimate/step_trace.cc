#include "compiler/estimate/step_trace.h"

#include <algorithm>
#include <tuple>
#include <variant>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "compiler/estimate/simulation.h"
#include "compiler/estimate/task_kinds.h"

namespace apcc {
namespace {

using plan::Task;
using plan::Timeline;

// Where a task is in its program. A passage is where its first instruction is.
struct Place {
  int call = 0;
  int section = 0;
  int instruction = 0;
};

// Leaves out waits.
void ForEachTask(const Timeline& timeline,
                 absl::FunctionRef<void(size_t task, const Place&)> visit) {
  const plan::RankProgram& program = *timeline.program;
  size_t next = 0;
  for (int call = 0; call < std::ssize(program.schedule); ++call) {
    const int section = program.schedule[call].section;
    for (int i = 0; i < std::ssize(program.sections[section].instructions); ++next) {
      const Task& task = timeline.tasks[next];
      if (!IsWait(task)) visit(next, {call, section, i});
      i += task.passage != nullptr ? static_cast<int>(task.passage->instructions.size()) : 1;
    }
  }
}

// What takes a passage from its time alone to `seconds`, which include what ran beside it.
double Stretch(const Timeline& alone, double seconds) {
  const double own = alone.tasks.back().finish;
  return own > 0 ? seconds / own : 0;
}

// For each task, as StepTrace::Sum::exposed_seconds. Those that have a claim on a moment share it
// equally. A passage is never idle, and counts as a kernel.
std::vector<double> ExposedSeconds(const Timeline& timeline) {
  // A time, whether a task ends there, and the task.
  std::vector<std::tuple<double, bool, size_t>> edges;
  for (size_t i = 0; i < timeline.tasks.size(); ++i) {
    const Task& task = timeline.tasks[i];
    if (IsWait(task) || task.finish == task.start) continue;
    edges.emplace_back(task.start, false, i);
    edges.emplace_back(task.finish, true, i);
  }
  std::ranges::sort(edges);

  struct Claim {
    int running = 0;
    // What a task would have got by running since time 0.
    double share = 0;
  };
  Claim kernels;
  Claim collectives;
  std::vector<double> exposed(timeline.tasks.size());
  double now = 0;
  for (const auto& [time, ends, task] : edges) {
    Claim& first = kernels.running > 0 ? kernels : collectives;
    if (first.running > 0) first.share += (time - now) / first.running;
    now = time;
    Claim& own = IsCollective(timeline.tasks[task]) ? collectives : kernels;
    own.running += ends ? -1 : 1;
    exposed[task] += ends ? own.share : -own.share;
  }
  return exposed;
}

}  // namespace

absl::StatusOr<StepTrace> StepTrace::Simulate(const plan::Plan& plan, const Cluster& cluster,
                                              const EstimateOptions& options) {
  ABSL_ASSIGN_OR_RETURN(SimulatedStep step, SimulateStep(plan, cluster, options));
  return StepTrace(plan, std::make_shared<const SimulatedStep>(std::move(step)));
}

double StepTrace::step_seconds() const { return step_->seconds; }

const plan::RankClasses& StepTrace::classes() const { return step_->classes; }

const plan::RankProgram& StepTrace::ProgramOf(int64_t rank) const {
  return step_->programs[classes().class_of_rank[rank]];
}

int64_t StepTrace::BusiestRank() const {
  return classes().representatives[std::ranges::max_element(step_->busy) - step_->busy.begin()];
}

std::vector<int64_t> StepTrace::BusiestOfStages(int64_t most) const {
  absl::btree_map<int, size_t> class_of_stage;
  for (size_t c = 0; c < step_->programs.size(); ++c) {
    size_t& busiest = class_of_stage.try_emplace(step_->programs[c].stage, c).first->second;
    if (step_->busy[c] > step_->busy[busiest]) busiest = c;
  }
  std::vector<int64_t> ranks;
  for (const auto& [stage, c] : class_of_stage) ranks.push_back(classes().representatives[c]);
  std::ranges::sort(ranks);
  const int64_t stages = std::ssize(ranks);
  if (stages <= most) return ranks;
  for (int64_t i = 0; i < most; ++i) ranks[i] = ranks[i * (stages - 1) / (most - 1)];
  ranks.resize(most);
  return ranks;
}

StepTrace::Sums StepTrace::SumsOf(int64_t rank) const {
  const Timeline& timeline = step_->timelines[classes().class_of_rank[rank]];
  Sums sums;
  for (const plan::Section& section : timeline.program->sections) {
    sums.emplace_back(section.instructions.size());
  }
  // By the section and the instruction at which they begin.
  absl::btree_map<std::pair<int, int>, std::pair<const plan::Passage*, Sum>> passages;
  const std::vector<double> exposed = ExposedSeconds(timeline);
  ForEachTask(timeline, [&](size_t t, const Place& place) {
    const Task& task = timeline.tasks[t];
    Sum* sum = &sums[place.section][place.instruction];
    if (task.passage != nullptr) {
      auto& [passage, total] = passages[{place.section, place.instruction}];
      passage = task.passage;
      sum = &total;
    }
    ++sum->executions;
    sum->seconds += task.finish - task.start;
    sum->exposed_seconds += exposed[t];
  });

  for (const auto& [place, entry] : passages) {
    const auto& [passage, total] = entry;
    const Timeline& alone = step_->passages.at(passage);
    const std::vector<double> exposed_alone = ExposedSeconds(alone);
    for (size_t i = 0; i < alone.tasks.size(); ++i) {
      const Task& task = alone.tasks[i];
      if (IsWait(task)) continue;
      Sum& sum = sums[place.first][place.second + i];
      sum.executions += total.executions;
      sum.seconds += (task.finish - task.start) * Stretch(alone, total.seconds);
      sum.exposed_seconds += exposed_alone[i] * Stretch(alone, total.exposed_seconds);
    }
  }
  return sums;
}

std::vector<plan::CallSpan> StepTrace::CallsOf(int64_t rank, double longest_pause) const {
  const Timeline& timeline = step_->timelines[classes().class_of_rank[rank]];
  std::vector<plan::CallSpan> spans;
  ForEachTask(timeline, [&](size_t t, const Place& place) {
    const Task& task = timeline.tasks[t];
    if (task.instruction->stream != 0) return;
    if (spans.empty() || spans.back().call != place.call ||
        (!task.in_loop && task.start - spans.back().finish > longest_pause)) {
      spans.push_back({.call = place.call, .start = task.start});
    }
    spans.back().finish = task.finish;
  });
  return spans;
}

absl::StatusOr<plan::RankTrace> StepTrace::EventsOf(int64_t rank) const {
  ABSL_ASSIGN_OR_RETURN(plan::RankProgram program, plan_.Specialize(rank));
  plan::RankTrace trace{.program = std::make_shared<const plan::RankProgram>(std::move(program))};
  const Timeline& timeline = step_->timelines[classes().class_of_rank[rank]];
  ForEachTask(timeline, [&](size_t t, const Place& place) {
    const Task& task = timeline.tasks[t];
    if (task.passage == nullptr) {
      trace.events.push_back({place.call, place.instruction, task.start, task.finish});
      return;
    }
    const Timeline& alone = step_->passages.at(task.passage);
    const double stretch = Stretch(alone, task.finish - task.start);
    auto at = [&](double time) { return std::min(task.start + time * stretch, task.finish); };
    for (int i = 0; i < std::ssize(alone.tasks); ++i) {
      const Task& inner = alone.tasks[i];
      if (IsWait(inner)) continue;
      trace.events.push_back(
          {place.call, place.instruction + i, at(inner.start), at(inner.finish)});
    }
  });
  return trace;
}

}  // namespace apcc
