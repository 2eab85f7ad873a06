#include "compiler/estimate/held_values.h"

#include <utility>

#include "compiler/estimate/value_flow.h"

namespace apcc {

std::string_view MemoryKindName(MemoryKind kind) {
  constexpr std::array<std::string_view, kMemoryKinds.size()> kNames = {
      "parameters",       "gradients",     "optimizer_state", "activations",
      "gathered_weights", "communication", "workspace"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view StepPartName(StepPart part) {
  constexpr std::array<std::string_view, 4> kNames = {"forward", "recomputed", "backward",
                                                      "update"};
  return kNames[static_cast<size_t>(part)];
}

HeldValues HeldValues::Of(const plan::Plan& plan, const plan::RankProgram& program) {
  ValueFlow flow = ValueFlow::Of(plan, program);
  HeldValues held;
  held.values.reserve(flow.values.size());
  for (const ValueFlow::Value& value : flow.values) {
    const plan::Buffer& buffer = program.buffers[value.buffer];
    held.values.push_back({.buffer = value.buffer,
                           .type = buffer.type,
                           .bytes = buffer.bytes * (value.lasts ? buffer.slots : 1)});
  }
  FindLifetimes(flow, program, held.values);
  FindKinds(flow, plan, program, held.values);
  held.uses.resize(program.sections.size());
  for (ValueFlow::Step& step : flow.steps) held.uses[step.section].push_back(std::move(step.use));
  return held;
}

}  // namespace apcc
