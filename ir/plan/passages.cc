#include "ir/plan/passages.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace apcc::plan {
namespace {

// How an instruction is tied to the others of its section, by their indices.
struct Ties {
  // For a wait that finds its signal in the same call.
  std::optional<int> awaited;
  int last_waiter = 0;
  bool reaches_outside = false;
};

// Adds the events that the section awaits from other calls to `crossing`.
std::vector<Ties> TiesOf(const Section& section, absl::flat_hash_set<int>& crossing) {
  std::vector<Ties> ties(section.instructions.size());
  absl::flat_hash_map<int, int> latest_signal;
  for (int i = 0; i < std::ssize(ties); ++i) {
    const Instruction& instruction = section.instructions[i];
    const auto* wait = std::get_if<Wait>(&instruction.operation);
    if (wait != nullptr && wait->event >= 0) {
      const auto signal = latest_signal.find(wait->event);
      if (wait->lag == 0 && signal != latest_signal.end()) {
        ties[i].awaited = signal->second;
        ties[signal->second].last_waiter = i;
      } else {
        ties[i].reaches_outside = true;
        crossing.insert(wait->event);
      }
    }
    if (instruction.signal) latest_signal[*instruction.signal] = i;
  }
  return ties;
}

// Whether a buffer with slots shares memory with another that the section uses.
bool OverlapsDependOnSlot(const RankProgram& program, const Section& section) {
  std::set<std::pair<int64_t, int>> by_offset;
  for (const Instruction& instruction : section.instructions) {
    for (const auto* views : {&instruction.inputs, &instruction.outputs}) {
      for (const View& view : *views) {
        by_offset.emplace(program.buffers[view.buffer].offset, view.buffer);
      }
    }
  }
  int64_t end_of_any = 0;
  int64_t end_of_slotted = 0;
  for (const auto& [offset, index] : by_offset) {
    const Buffer& buffer = program.buffers[index];
    if (buffer.bytes == 0) continue;
    if (offset < (buffer.slots > 1 ? end_of_any : end_of_slotted)) return true;
    const int64_t end = offset + buffer.slots * buffer.bytes;
    end_of_any = std::max(end_of_any, end);
    if (buffer.slots > 1) end_of_slotted = end;
  }
  return false;
}

// The length of the longest passage that starts at `first`.
int LongestFrom(int first, absl::Span<const Instruction> code, absl::Span<const Ties> ties,
                int streams) {
  constexpr int kNone = -1;
  // For each stream, the latest instruction of each that it is known to follow.
  std::vector<std::vector<int>> clocks(streams, std::vector<int>(streams, kNone));
  absl::flat_hash_map<int, std::vector<int>> clock_at_signal;
  const int main = code[first].stream;
  int last_waiter = 0;
  int length = 0;
  for (int i = first; i < std::ssize(code) && !ties[i].reaches_outside; ++i) {
    const int stream = code[i].stream;
    std::vector<int>& clock = clocks[stream];
    clock[stream] = i;
    if (const std::optional<int> awaited = ties[i].awaited) {
      if (*awaited < first) break;
      const std::vector<int>& theirs = clock_at_signal[*awaited];
      for (int s = 0; s < streams; ++s) clock[s] = std::max(clock[s], theirs[s]);
    }
    if (clock[main] == kNone) break;
    if (code[i].signal) clock_at_signal[i] = clock;
    last_waiter = std::max(last_waiter, ties[i].last_waiter);
    bool is_closed = stream == main && last_waiter <= i;
    for (int s = 0; s < streams && is_closed; ++s) is_closed = clock[s] == clocks[s][s];
    if (is_closed) length = i + 1 - first;
  }
  return length;
}

Passage PassageOf(absl::Span<const Instruction> instructions) {
  Passage passage{instructions};
  for (const Instruction& instruction : instructions) {
    if (std::holds_alternative<Collective>(instruction.operation)) passage.has_collectives = true;
    if (instruction.stream != instructions.front().stream &&
        std::ranges::count(passage.side_streams, instruction.stream) == 0) {
      passage.side_streams.push_back(instruction.stream);
    }
  }
  return passage;
}

}  // namespace

std::vector<int> CountCalls(const RankProgram& program) {
  std::vector<int> calls(program.sections.size());
  for (const Call& call : program.schedule) ++calls[call.section];
  return calls;
}

std::vector<std::vector<Passage>> FindPassages(
    const RankProgram& program, absl::FunctionRef<bool(const Collective&)> meets_others) {
  absl::flat_hash_set<int> crossing;
  std::vector<std::vector<Ties>> ties;
  ties.reserve(program.sections.size());
  for (const Section& section : program.sections) ties.push_back(TiesOf(section, crossing));

  const std::vector<int> calls = CountCalls(program);
  std::vector<std::vector<Passage>> passages(calls.size());
  for (size_t s = 0; s < calls.size(); ++s) {
    if (calls[s] < 2 || OverlapsDependOnSlot(program, program.sections[s])) continue;
    const absl::Span<const Instruction> code = program.sections[s].instructions;
    for (size_t i = 0; i < code.size(); ++i) {
      const auto* collective = std::get_if<Collective>(&code[i].operation);
      if ((code[i].signal && crossing.contains(*code[i].signal)) ||
          (collective != nullptr && meets_others(*collective))) {
        ties[s][i].reaches_outside = true;
      }
    }
    for (int first = 0; first < std::ssize(code);) {
      const int length = LongestFrom(first, code, ties[s], program.streams);
      if (length > 1) passages[s].push_back(PassageOf(code.subspan(first, length)));
      first += std::max(length, 1);
    }
  }
  return passages;
}

}  // namespace apcc::plan
