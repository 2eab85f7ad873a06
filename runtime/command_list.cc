#include "runtime/command_list.h"

#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/names.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

bool CountsFromMicrobatch(const plan::Instruction& instruction) {
  const auto* iota = std::get_if<plan::Iota>(&instruction.operation);
  return iota != nullptr && iota->from_microbatch;
}

absl::StatusOr<std::unique_ptr<Task>> Prepare(const Rank& rank,
                                              const plan::Instruction& instruction, int microbatch,
                                              LoadPreparer prepare_load) {
  const plan::Operation& operation = instruction.operation;
  if (std::holds_alternative<plan::Wait>(operation)) return nullptr;
  if (const auto* load = std::get_if<plan::Load>(&operation)) {
    if (!load->on_this_rank) return nullptr;
    return prepare_load(rank, *load);
  }
  if (std::holds_alternative<plan::Collective>(operation)) {
    return rank.transport->Prepare(instruction);
  }
  if (const auto* custom = std::get_if<plan::Custom>(&operation)) {
    std::unique_ptr<Task> task =
        rank.prepare_custom ? rank.prepare_custom(instruction, rank.program.rank) : nullptr;
    if (task != nullptr) return task;
    return Invalid("the custom op ", Quoted(custom->name),
                   " has no kernel; give it one through the C++ API");
  }
  if (!CountsFromMicrobatch(instruction)) return rank.backend->PrepareKernel(instruction);
  plan::Instruction shifted = instruction;
  for (Run& run : std::get<plan::Iota>(shifted.operation).values) run.start += microbatch;
  return rank.backend->PrepareKernel(shifted);
}

Operands Bind(const Rank& rank, const plan::Instruction& instruction, int slot) {
  const auto address = [&](const plan::View& view) {
    return rank.backend->arena() + rank.program.buffers[view.buffer].OffsetFor(slot) +
           view.offset * ByteWidth(view.type);
  };
  Operands operands;
  for (const plan::View& view : instruction.inputs) operands.inputs.push_back(address(view));
  for (const plan::View& view : instruction.outputs) operands.outputs.push_back(address(view));
  return operands;
}

}  // namespace

absl::StatusOr<CommandList> CommandList::ForStartUp(const Rank& rank, LoadPreparer prepare_load) {
  CommandList list;
  ABSL_RETURN_IF_ERROR(list.AddCall(rank, rank.program.startup, plan::Call{}, prepare_load));
  return list;
}

absl::StatusOr<CommandList> CommandList::ForStep(const Rank& rank, LoadPreparer prepare_load) {
  return ForCalls(rank, rank.program.schedule, prepare_load);
}

absl::StatusOr<CommandList> CommandList::ForCalls(const Rank& rank,
                                                  absl::Span<const plan::Call> calls,
                                                  LoadPreparer prepare_load) {
  CommandList list;
  for (const plan::Call& call : calls) {
    ABSL_RETURN_IF_ERROR(
        list.AddCall(rank, rank.program.sections[call.section].instructions, call, prepare_load));
  }
  return list;
}

absl::Status CommandList::AddCall(const Rank& rank,
                                  absl::Span<const plan::Instruction> instructions,
                                  const plan::Call& call, LoadPreparer prepare_load) {
  const int slot = call.slot;
  for (const plan::Instruction& instruction : instructions) {
    const int microbatch = CountsFromMicrobatch(instruction) ? call.microbatch : 0;
    const auto [task, is_new] = tasks_.try_emplace(std::pair(&instruction, microbatch));
    if (is_new) {
      absl::StatusOr<std::unique_ptr<Task>> prepared =
          Prepare(rank, instruction, microbatch, prepare_load);
      if (!prepared.ok()) return Locate(prepared.status(), rank.program.rank, instruction);
      task->second = *std::move(prepared);
    }
    const auto [operands, is_unbound] = operands_.try_emplace(std::pair(&instruction, slot));
    if (is_unbound) operands->second = Bind(rank, instruction, slot);

    Command command{.stream = instruction.stream,
                    .task = task->second.get(),
                    .operands = &operands->second,
                    .instruction = &instruction};
    if (const auto* wait = std::get_if<plan::Wait>(&instruction.operation)) {
      // With no earlier signal in this list, the latest one fired before the last join.
      const auto signal = signals_.find({wait->event, slot - wait->lag});
      if (signal != signals_.end()) {
        command.wait_for = signal->second;
        commands_[signal->second].signals = true;
      }
    }
    if (instruction.signal) signals_[{*instruction.signal, slot}] = std::ssize(commands_);
    commands_.push_back(command);
  }
  return absl::OkStatus();
}

std::string NameInstruction(const plan::Instruction& instruction, int64_t rank) {
  std::string text = plan::OperationName(instruction, rank);
  if (!instruction.name.empty()) absl::StrAppend(&text, " ", Quoted(instruction.name));
  if (!instruction.module.empty()) {
    absl::StrAppend(&text, " in module ", Quoted(instruction.module));
  }
  return text;
}

absl::Status Locate(const absl::Status& status, int64_t rank,
                    const plan::Instruction& instruction) {
  return Within(status, "rank ", rank, ", ", NameInstruction(instruction, rank));
}

}  // namespace apcc::runtime
