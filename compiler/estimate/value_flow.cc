#include "compiler/estimate/value_flow.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "ir/plan/passages.h"

namespace apcc {
namespace {

StepPart PartOf(const ValueFlow::Step& step) {
  if (step.instruction->recomputed) return StepPart::kRecomputed;
  switch (step.section_kind) {
    case proto::Section::BACKWARD:
    case proto::Section::WEIGHT_GRADIENT:
      return StepPart::kBackward;
    case proto::Section::UPDATE:
      return StepPart::kUpdate;
    default:
      return StepPart::kForward;
  }
}

class FlowBuilder {
 public:
  FlowBuilder(const plan::RankProgram& program, ValueFlow& flow)
      : flow_(flow), current_(program.buffers.size(), -1) {
    for (int buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
      if (program.buffers[buffer].tensor) Begin(buffer, /*lasts=*/true);
    }
  }

  void Add(ValueFlow::Step step) {
    const int index = static_cast<int>(flow_.steps.size());
    step.use.part = PartOf(step);
    for (const plan::View& view : step.instruction->inputs) {
      if (current_[view.buffer] < 0) Begin(view.buffer, /*lasts=*/true);
      step.use.reads.push_back(current_[view.buffer]);
    }
    for (const plan::View& view : step.instruction->outputs) {
      if (IsReplaced(current_[view.buffer], step)) Begin(view.buffer, /*lasts=*/false);
      step.use.writes.push_back(current_[view.buffer]);
      flow_.values[current_[view.buffer]].writers.push_back(index);
    }
    for (const int read : step.use.reads) {
      if (std::ranges::count(step.use.writes, read) == 0) {
        flow_.values[read].readers.push_back(index);
      }
    }
    flow_.steps.push_back(std::move(step));
  }

 private:
  void Begin(int buffer, bool lasts) {
    const int index = static_cast<int>(flow_.values.size());
    if (current_[buffer] >= 0) flow_.values[current_[buffer]].next = index;
    current_[buffer] = index;
    flow_.values.push_back({buffer, lasts});
  }

  // Whether `step`, in writing to the buffer of `held`, makes a new value.
  bool IsReplaced(int held, const ValueFlow::Step& step) const {
    if (held < 0) return true;
    const ValueFlow::Value& value = flow_.values[held];
    if (value.lasts || std::ranges::count(step.use.reads, held) == 0) return false;
    const bool accumulates =
        flow_.calls[step.section] > 1 && flow_.steps[value.writers[0]].section != step.section;
    return !accumulates && !std::holds_alternative<plan::Collective>(step.instruction->operation);
  }

  ValueFlow& flow_;
  // By buffer.
  std::vector<int> current_;
};

// A transfer belongs to the pass that made what it sends, or that reads what it receives.
void PlaceTransfers(ValueFlow& flow) {
  auto is_transfer = [&](int step) {
    return flow.steps[step].section_kind == proto::Section::TRANSFER;
  };
  for (const ValueFlow::Value& value : flow.values) {
    if (value.writers.empty() || is_transfer(value.writers[0])) continue;
    for (const int reader : value.readers) {
      if (is_transfer(reader)) flow.steps[reader].use.part = flow.steps[value.writers[0]].use.part;
    }
  }
  for (const ValueFlow::Value& value : flow.values) {
    if (value.writers.empty() || value.readers.empty() || !is_transfer(value.writers[0])) continue;
    flow.steps[value.writers[0]].use.part = flow.steps[value.readers[0]].use.part;
  }
}

// The backward pass's first gather starts before the forward pass has ended.
void PlacePrefetches(ValueFlow& flow) {
  auto is_for_backward = [&](int value) {
    const std::vector<int>& readers = flow.values[value].readers;
    return !readers.empty() && flow.steps[readers[0]].section_kind == proto::Section::BACKWARD;
  };
  for (ValueFlow::Step& step : flow.steps) {
    const auto* collective = std::get_if<plan::Collective>(&step.instruction->operation);
    if (collective != nullptr && collective->kind == proto::ALL_GATHER &&
        step.use.part == StepPart::kForward &&
        std::ranges::all_of(step.use.writes, is_for_backward)) {
      step.use.part = StepPart::kBackward;
    }
  }
}

}  // namespace

ValueFlow ValueFlow::Of(const plan::Plan& plan, const plan::RankProgram& program) {
  ValueFlow flow{.calls = plan::CountCalls(program)};
  const proto::Stage& stage = plan.message().stages(program.stage);
  FlowBuilder builder(program, flow);
  std::vector<bool> seen(program.sections.size());
  for (int call = 0; call < std::ssize(program.schedule); ++call) {
    const int section = program.schedule[call].section;
    if (seen[section]) continue;
    seen[section] = true;
    int place = 0;
    for (const plan::Instruction& instruction : program.sections[section].instructions) {
      builder.Add({&instruction, section, stage.sections(section).kind(), {call, place++}});
    }
  }
  PlaceTransfers(flow);
  PlacePrefetches(flow);
  return flow;
}

}  // namespace apcc
