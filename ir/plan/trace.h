// When each instruction of a step ran on one rank, by estimate or by measurement.
#ifndef APCC_IR_PLAN_TRACE_H_
#define APCC_IR_PLAN_TRACE_H_

#include <memory>
#include <vector>

#include "ir/plan/rank_program.h"

namespace apcc::plan {

// One execution of an instruction, other than a wait.
struct TraceEvent {
  // In the program's schedule, and in that call's section.
  int call = 0;
  int instruction = 0;
  // In seconds, from the start of the step.
  double start = 0;
  double finish = 0;
};

struct RankTrace {
  std::shared_ptr<const RankProgram> program;
  // In the order of the schedule.
  std::vector<TraceEvent> events;

  const Instruction& InstructionOf(const TraceEvent& event) const {
    return program->sections[program->schedule[event.call].section].instructions[event.instruction];
  }
};

// From the start of a call's first instruction on stream 0, which computes, to the end of its last.
struct CallSpan {
  // In the program's schedule.
  int call = 0;
  double start = 0;
  double finish = 0;
};

// One for each call that has an event on stream 0, in the order of the schedule.
std::vector<CallSpan> CallSpans(const RankTrace& trace);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_TRACE_H_
