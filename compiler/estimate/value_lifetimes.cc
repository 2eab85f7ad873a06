// Lifetimes on the compute stream's clock, as the plan-memory pass has them, but that a value which
// passes between the loop's sections lives only while its micro-batch needs it.
#include <algorithm>
#include <deque>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "compiler/estimate/value_flow.h"

namespace apcc {
namespace {

// The steps during which one may be running, both included.
struct Span {
  int first = 0;
  int last = 0;
};

// No span enters or leaves a section of the loop, whose neighbours vary.
void KeepWithinLoopSections(const ValueFlow& flow, const plan::RankProgram& program,
                            std::vector<Span>& spans) {
  for (int i = 0; i < std::ssize(spans); ++i) {
    const ValueFlow::Step& step = flow.steps[i];
    auto is_apart = [&](int other) {
      const int section = flow.steps[other].section;
      return section != step.section && (flow.calls[section] > 1 || flow.calls[step.section] > 1);
    };
    const int begin = i - step.at.instruction;
    const int size = static_cast<int>(program.sections[step.section].instructions.size());
    if (is_apart(spans[i].first)) spans[i].first = begin;
    if (is_apart(spans[i].last)) spans[i].last = begin + size - 1;
  }
}

std::vector<Span> SpansOf(const ValueFlow& flow, const plan::RankProgram& program) {
  // For each stream, the last step that is known to have finished.
  using Clock = std::vector<int>;
  std::vector<Clock> known(program.streams, Clock(program.streams, -1));
  absl::flat_hash_map<int, Clock> events;
  std::vector<std::deque<int>> in_flight(program.streams);
  const int count = static_cast<int>(flow.steps.size());
  std::vector<Span> spans(count);
  for (int i = 0; i < count; ++i) {
    spans[i] = {i, i};
    if (flow.steps[i].section_kind == proto::Section::TRANSFER) continue;
    const plan::Instruction& instruction = *flow.steps[i].instruction;
    Clock& clock = known[instruction.stream];
    const auto* wait = std::get_if<plan::Wait>(&instruction.operation);
    if (wait == nullptr && instruction.stream != 0) {
      spans[i] = {clock[0] + 1, count - 1};
      in_flight[instruction.stream].push_back(i);
    }
    if (wait == nullptr || wait->event < 0) clock[instruction.stream] = i;
    const auto event = wait != nullptr && wait->lag == 0 ? events.find(wait->event) : events.end();
    for (int s = 0; event != events.end() && s < program.streams; ++s) {
      clock[s] = std::max(clock[s], event->second[s]);
      for (std::deque<int>& pending = in_flight[s];
           !pending.empty() && pending.front() <= known[0][s]; pending.pop_front()) {
        spans[pending.front()].last = i;
      }
    }
    if (instruction.signal) events[*instruction.signal] = clock;
  }
  KeepWithinLoopSections(flow, program, spans);
  return spans;
}

}  // namespace

void FindLifetimes(const ValueFlow& flow, const plan::RankProgram& program,
                   std::vector<HeldValue>& values) {
  if (program.schedule.empty()) return;
  const std::vector<Span> spans = SpansOf(flow, program);
  std::vector<int> last_calls(program.sections.size());
  for (int call = 0; call < std::ssize(program.schedule); ++call) {
    last_calls[program.schedule[call].section] = call;
  }
  const int last_section = program.schedule.back().section;
  const Moment end{last_calls[last_section],
                   static_cast<int>(program.sections[last_section].instructions.size()) - 1};

  for (size_t v = 0; v < values.size(); ++v) {
    const ValueFlow::Value& flowing = flow.values[v];
    HeldValue& value = values[v];
    if (flowing.lasts) {
      value.last = end;
      continue;
    }
    const int writer = flowing.writers[0];
    const int calls = flow.calls[flow.steps[writer].section];
    value.first = flow.steps[value.in_place ? writer : spans[writer].first].at;
    value.repeats = calls > 1;
    Moment in_last_call;
    for (const std::vector<int>* users : {&flowing.writers, &flowing.readers}) {
      for (const int user : *users) {
        const ValueFlow::Step& done = flow.steps[spans[user].last];
        value.repeats = value.repeats && flow.calls[done.section] == calls;
        value.last = std::max(value.last, done.at);
        in_last_call = std::max(in_last_call, {last_calls[done.section], done.at.instruction});
      }
    }
    if (!value.repeats) value.last = in_last_call;
    if (flowing.next >= 0) {
      values[flowing.next].in_place = true;
      value.last = flow.steps[flow.values[flowing.next].writers[0]].at;
      --value.last.instruction;
    }
  }
}

}  // namespace apcc
