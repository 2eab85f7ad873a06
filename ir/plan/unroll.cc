// Turns a rank's schedule into the tasks of a Timeline.
#include <algorithm>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "ir/plan/timeline.h"

namespace apcc::plan {
namespace {

// A passage's task is on its first stream alone. That loses nothing if the waits already order it
// after what its side streams did before, and before what they do next. Vector clocks tell.
class Unroller {
 public:
  explicit Unroller(Timeline& timeline)
      : tasks_(timeline.tasks),
        clocks_(timeline.program->streams, Clock(timeline.program->streams, kNone)),
        borrowers_(timeline.program->streams, kNone) {}

  // False if a side stream has run ahead of a passage, which then cannot be one task.
  bool is_faithful() const { return is_faithful_; }

  void AddCall(absl::Span<const Instruction> code, absl::Span<const Passage> passages, Task task) {
    for (size_t i = 0; i < code.size();) {
      task.instruction = &code[i];
      task.passage = nullptr;
      if (!passages.empty() && passages.front().instructions.data() == &code[i]) {
        if (AreSideStreamsIdle(passages.front())) task.passage = passages.data();
        passages.remove_prefix(1);
      }
      if (task.passage != nullptr) {
        AddPassage(task);
        i += task.passage->instructions.size();
      } else {
        AddInstruction(task);
        ++i;
      }
    }
  }

 private:
  static constexpr int kNone = -1;
  using Clock = absl::InlinedVector<int, 6>;
  struct Signal {
    int task = 0;
    Clock clock;
  };

  bool AreSideStreamsIdle(const Passage& passage) const {
    const Clock& clock = clocks_[passage.instructions.front().stream];
    return std::ranges::all_of(passage.side_streams, [&](int side) {
      return clock[side] == clocks_[side][side] && FollowsBorrower(clock, side);
    });
  }

  bool FollowsBorrower(const Clock& clock, int stream) const {
    const int borrower = borrowers_[stream];
    return borrower == kNone || clock[tasks_[borrower].instruction->stream] >= borrower;
  }

  void AddPassage(const Task& task) {
    const int stream = task.instruction->stream;
    const auto index = static_cast<int>(tasks_.size());
    is_faithful_ = is_faithful_ && FollowsBorrower(clocks_[stream], stream);
    clocks_[stream][stream] = index;
    for (int side : task.passage->side_streams) borrowers_[side] = index;
    tasks_.push_back(task);
  }

  void AddInstruction(Task task) {
    const Instruction& instruction = *task.instruction;
    const auto index = static_cast<int>(tasks_.size());
    Clock& clock = clocks_[instruction.stream];
    clock[instruction.stream] = index;
    const auto* wait = std::get_if<Wait>(&instruction.operation);
    if (wait != nullptr) {
      const auto found = latest_signal_.find({wait->event, task.slot - wait->lag});
      if (found != latest_signal_.end()) {
        task.awaited = found->second.task;
        const Clock& theirs = found->second.clock;
        for (size_t s = 0; s < clock.size(); ++s) clock[s] = std::max(clock[s], theirs[s]);
      }
    }
    // When a wait ends matters only to what comes next.
    if (wait == nullptr || instruction.signal) {
      is_faithful_ = is_faithful_ && FollowsBorrower(clock, instruction.stream);
    }
    if (instruction.signal) latest_signal_[{*instruction.signal, task.slot}] = {index, clock};
    tasks_.push_back(std::move(task));
  }

  std::vector<Task>& tasks_;
  std::vector<Clock> clocks_;
  // For each stream, the last task of a passage that had it as a side stream.
  std::vector<int> borrowers_;
  // By event and slot.
  absl::flat_hash_map<std::pair<int, int>, Signal> latest_signal_;
  bool is_faithful_ = true;
};

}  // namespace

Timeline UnrollOnce(const RankProgram& program, absl::Span<const Instruction> instructions) {
  Timeline timeline{&program};
  Unroller(timeline).AddCall(instructions, {}, {});
  return timeline;
}

Timeline UnrollStep(const RankProgram& program, std::vector<std::vector<Passage>> passages) {
  Timeline timeline{.program = &program, .passages = std::move(passages)};
  timeline.passages.resize(program.sections.size());
  const std::vector<int> calls = CountCalls(program);
  std::vector<bool> was_called(calls.size());
  Unroller unroller(timeline);
  for (const Call& call : program.schedule) {
    absl::Span<const Passage> known;
    if (was_called[call.section]) known = timeline.passages[call.section];
    unroller.AddCall(
        program.sections[call.section].instructions, known,
        {.microbatch = call.microbatch, .slot = call.slot, .in_loop = calls[call.section] > 1});
    was_called[call.section] = true;
  }
  if (!unroller.is_faithful()) return UnrollStep(program, {});
  return timeline;
}

}  // namespace apcc::plan
