// The calls of each stage, and one rank's instructions.
#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/report/sections.h"
#include "ir/plan/names.h"

namespace apcc::report {
namespace {

// These bound the page's size.
constexpr int64_t kMostRows = 64;
constexpr int64_t kMostCalls = 70'000;
constexpr int64_t kMostEvents = 12'000;
// A step is this many ticks long.
constexpr double kTicks = 1e7;

// Slices that follow each other, as four numbers each: what it is, its micro-batch, the ticks since
// the last one ended, and those that it takes.
class Lane {
 public:
  explicit Lane(double step_seconds) : ticks_per_second_(kTicks / std::max(step_seconds, 1e-12)) {}

  void Add(int64_t what, int microbatch, double start, double finish) {
    const int64_t first = std::llround(start * ticks_per_second_);
    const int64_t last = std::llround(finish * ticks_per_second_);
    numbers_.insert(numbers_.end(), {what, microbatch, first - now_, last - first});
    now_ = last;
  }
  const std::vector<int64_t>& numbers() const { return numbers_; }

 private:
  double ticks_per_second_;
  int64_t now_ = 0;
  std::vector<int64_t> numbers_;
};

// Numbers things in the order in which they are first seen.
template <typename T>
class Numbering {
 public:
  int Of(const T& thing) {
    const auto [entry, is_new] = numbers_.try_emplace(thing, things_.size());
    if (is_new) things_.push_back(thing);
    return entry->second;
  }
  const std::vector<T>& things() const { return things_; }

 private:
  absl::flat_hash_map<T, int> numbers_;
  std::vector<T> things_;
};

// Without transfers. A stage's update may wait long for the others, which is drawn as idle.
std::vector<plan::CallSpan> PassesOf(const plan::Plan& plan, const StepTrace& step, int64_t rank) {
  const plan::RankProgram& program = step.ProgramOf(rank);
  std::vector<plan::CallSpan> spans =
      step.CallsOf(rank, plan.message().stages_size() > 1 ? step.step_seconds() / 200 : INFINITY);
  std::erase_if(spans, [&](const plan::CallSpan& span) {
    return program.sections[program.schedule[span.call].section].name == "transfer";
  });
  return spans;
}

std::vector<int64_t> RanksOfRows(const plan::Plan& plan, const StepTrace& step) {
  const auto calls = std::max<int64_t>(std::ssize(PassesOf(plan, step, step.BusiestRank())), 1);
  return step.BusiestOfStages(std::clamp<int64_t>(kMostCalls / calls, 2, kMostRows));
}

Json RowData(const plan::Plan& plan, const StepTrace& step, int64_t rank) {
  const plan::RankProgram& program = step.ProgramOf(rank);
  Numbering<std::string_view> sections;
  Lane lane(step.step_seconds());
  for (const plan::CallSpan& span : PassesOf(plan, step, rank)) {
    const plan::Call& call = program.schedule[span.call];
    lane.Add(sections.Of(program.sections[call.section].name), call.microbatch, span.start,
             span.finish);
  }
  return {{"rank", rank}, {"sections", sections.things()}, {"calls", lane.numbers()}};
}

// The time at which the first event that is left out starts. Infinite if none is.
double KnownSeconds(const plan::RankTrace& trace) {
  if (std::ssize(trace.events) <= kMostEvents) return INFINITY;
  std::vector<double> starts(trace.events.size());
  std::ranges::transform(trace.events, starts.begin(), &plan::TraceEvent::start);
  std::ranges::nth_element(starts, starts.begin() + kMostEvents);
  return starts[kMostEvents];
}

Json DetailData(const plan::RankTrace& trace, double step_seconds) {
  const plan::RankProgram& program = *trace.program;
  const double known_seconds = KnownSeconds(trace);
  Numbering<std::string> names;
  // The numbers of an operation, a name, a module and a pass.
  Numbering<std::vector<int>> instructions;
  std::vector<Lane> streams(program.streams, Lane(step_seconds));
  for (const plan::TraceEvent& event : trace.events) {
    if (event.start >= known_seconds) continue;
    const plan::Call& call = program.schedule[event.call];
    const plan::Instruction& instruction = trace.InstructionOf(event);
    std::string pass = instruction.recomputed ? "recomputed" : program.sections[call.section].name;
    if (std::holds_alternative<plan::Collective>(instruction.operation)) pass = "transfer";
    const int what =
        instructions.Of({names.Of(plan::OperationName(instruction, program.rank)),
                         names.Of(instruction.name), names.Of(instruction.module), names.Of(pass)});
    streams[instruction.stream].Add(what, call.microbatch, event.start, event.finish);
  }

  Json json = {{"rank", program.rank}};
  if (std::isfinite(known_seconds)) json["known_seconds"] = known_seconds;
  json["names"] = names.things();
  json["instructions"] = instructions.things();
  Json& lanes = json["streams"] = Json::array();
  for (const Lane& stream : streams) lanes.push_back(stream.numbers());
  return json;
}

}  // namespace

Json ScheduleData(const plan::Plan& plan, const StepTrace& step, const plan::RankTrace& detail) {
  Json rows = Json::array();
  for (const int64_t rank : RanksOfRows(plan, step)) rows.push_back(RowData(plan, step, rank));
  return {{"ticks", kTicks},
          {"stages", plan.message().stages_size()},
          {"microbatches", plan.message().job().microbatches().count()},
          {"rows", rows},
          {"detail", DetailData(detail, step.step_seconds())}};
}

}  // namespace apcc::report
