// Follows one rank's tasks in the order of its schedule, and keeps three records.
//
// A vector clock for each stream: the latest task of every other stream that is known to have
// finished. For each range of the arena: the task that last wrote it, and the last on each stream
// that read it since; an access must be ordered after those that it conflicts with. And for each
// buffer: the pieces that were written and that no other buffer has overwritten.
//
// If no access races, every run sees memory as the schedule's order does, so the third record holds
// for all runs. A strided access counts, for races, as all of the rows that it lies in, so that the
// column blocks of a matrix do not cut the arena into slivers.
//
// A passage counts as one task, with the accesses that show outside it. What happens inside is the
// same in every call, and the first call has a task for each instruction.
#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"
#include "ir/plan/footprint.h"
#include "ir/plan/names.h"
#include "ir/plan/touches.h"
#include "ir/plan/verifier_rules.h"
#include "ir/plan/written_pieces.h"
#include "support/names/names.h"
#include "support/rounding.h"

namespace apcc::plan {
namespace {

// Stands in for a task, for what is in memory when a step begins.
constexpr int kBeforeStep = -1;

// A buffer, and which of its slots.
using Copy = std::pair<int, int>;

struct Access {
  Copy copy;
  // In the arena.
  int64_t begin = 0;
  int64_t end = 0;
};

class MemoryVerifier {
 public:
  MemoryVerifier(const Plan& plan, const Timeline& timeline, Phase phase)
      : plan_(plan),
        program_(*timeline.program),
        tasks_(timeline.tasks),
        phase_(phase),
        clocks_(program_.streams, Clock(program_.streams, kBeforeStep)),
        is_carried_(program_.buffers.size()),
        contents_(program_.buffers.size()) {}

  absl::Status Verify() {
    for (int buffer = 0; buffer < std::ssize(program_.buffers); ++buffer) {
      const std::optional<Footprint> shard = ShardIn(buffer);
      if (shard && IsKept(buffer)) ABSL_RETURN_IF_ERROR(Write(buffer, *shard));
    }
    for (now_ = 0; now_ < std::ssize(tasks_); ++now_) {
      ABSL_RETURN_IF_ERROR(Synchronize());
      ABSL_RETURN_IF_ERROR(Execute());
    }
    return CheckResults();
  }

 private:
  using Clock = absl::InlinedVector<int, 4>;
  struct Range {
    int64_t end = 0;
    Copy owner;
    int writer = kBeforeStep;
    absl::InlinedVector<int, 4> readers;
  };
  using Ranges = std::map<int64_t, Range>;
  struct Contents {
    WrittenPieces pieces;
    // The task and the buffer that last overwrote a piece.
    std::optional<std::pair<int, int>> lost_to;
  };

  int StreamOf(int task) const { return tasks_[task].instruction->stream; }
  std::string Name(int buffer) const { return BufferName(program_, buffer); }
  std::string TaskName(int task) const {
    if (task == kBeforeStep) return "the start of a step";
    return InstructionName(program_, *tasks_[task].instruction);
  }

  const proto::Tensor* TensorIn(int buffer) const {
    const std::optional<int> tensor = program_.buffers[buffer].tensor;
    return tensor ? &plan_.message().tensors(*tensor) : nullptr;
  }

  std::optional<Footprint> ShardIn(int buffer) const {
    const proto::Tensor* tensor = TensorIn(buffer);
    if (tensor == nullptr) return std::nullopt;
    const int64_t count = ShardElements(plan_.shardings()[tensor->sharding()], program_.rank);
    return count > 0 ? std::optional(Footprint::Range(0, count)) : std::nullopt;
  }

  // Whether the buffer is filled before the phase begins, and must outlast it.
  bool IsKept(int buffer) const {
    const proto::Tensor* tensor = TensorIn(buffer);
    return phase_ == Phase::kStep && tensor != nullptr && tensor->role() != proto::Tensor::OUTPUT;
  }

  Access AccessTo(int index, const Footprint& footprint) const {
    const Buffer& buffer = program_.buffers[index];
    const int slot = now_ == kBeforeStep ? 0 : tasks_[now_].slot;
    const int64_t base = buffer.OffsetFor(slot);
    const int64_t width = ByteWidth(buffer.type);
    const auto [begin, end] = footprint.WholeRows();
    return {{index, slot % buffer.slots},
            base + begin * width,
            base + std::min(end, buffer.bytes / width) * width};
  }

  absl::Status Synchronize() {
    const Task& task = tasks_[now_];
    Clock& clock = clocks_[StreamOf(now_)];
    clock[StreamOf(now_)] = now_;
    const auto* wait = std::get_if<Wait>(&task.instruction->operation);
    if (wait != nullptr && wait->event >= 0 && wait->lag <= task.slot) {
      if (!task.awaited) {
        return Violation(TaskName(now_), " waits for event ", wait->event,
                         ", which nothing before it signals");
      }
      const Clock& theirs = clock_at_signal_[*task.awaited];
      for (size_t s = 0; s < clock.size(); ++s) clock[s] = std::max(clock[s], theirs[s]);
    }
    if (task.instruction->signal) clock_at_signal_[now_] = clock;
    return absl::OkStatus();
  }

  absl::Status Execute() {
    const Task& task = tasks_[now_];
    if (!task.in_loop) return Follow(TouchesOf(program_, *task.instruction));
    const auto [touches, is_new] = touches_.try_emplace(std::pair(task.instruction, task.passage));
    if (is_new) {
      touches->second = task.passage != nullptr ? TouchesOf(program_, *task.passage)
                                                : TouchesOf(program_, *task.instruction);
    }
    return Follow(touches->second);
  }

  absl::Status Follow(const std::vector<Touch>& touches) {
    for (const auto& [buffer, footprint, writes] : touches) {
      if (writes) ABSL_RETURN_IF_ERROR(CheckWritable(buffer));
      ABSL_RETURN_IF_ERROR(writes ? Write(buffer, footprint) : Read(buffer, footprint));
    }
    return absl::OkStatus();
  }

  absl::Status CheckWritable(int buffer) const {
    if (!IsKept(buffer)) return absl::OkStatus();
    const proto::Tensor::Role role = TensorIn(buffer)->role();
    if (role != proto::Tensor::INPUT && role != proto::Tensor::CONSTANT) return absl::OkStatus();
    return Violation(TaskName(now_), " writes ", Name(buffer), ", which holds ",
                     role == proto::Tensor::INPUT ? "an input" : "a constant");
  }

  // Returns the first range at or after `at`, having cut the one that spans it.
  Ranges::iterator CutAt(int64_t at) {
    const auto next = ranges_.lower_bound(at);
    if (next == ranges_.begin() || std::prev(next)->second.end <= at) return next;
    return Cut(std::prev(next), at);
  }

  // Returns the second part.
  Ranges::iterator Cut(Ranges::iterator range, int64_t at) {
    const auto rest = ranges_.emplace_hint(std::next(range), at, range->second);
    range->second.end = at;
    return rest;
  }

  // The ranges of an access, having cut those that span its ends. There are few, so walking to the
  // end is faster than looking it up.
  std::pair<Ranges::iterator, Ranges::iterator> RangesOf(const Access& access) {
    const auto first = CutAt(access.begin);
    auto last = first;
    while (last != ranges_.end() && last->second.end <= access.end) ++last;
    if (last == ranges_.end() || last->first >= access.end) return {first, last};
    return {first, Cut(last, access.end)};
  }

  Contents& ContentsOf(const Copy& copy) {
    std::vector<Contents>& slots = contents_[copy.first];
    if (copy.second >= std::ssize(slots)) slots.resize(copy.second + 1);
    return slots[copy.second];
  }

  // `verb` is what the current task does to `buffer`, and `other_verb` what `other` did to `range`.
  absl::Status CheckOrder(std::string_view verb, int buffer, int other, std::string_view other_verb,
                          const Range& range) const {
    if (other == kBeforeStep || clocks_[StreamOf(now_)][StreamOf(other)] >= other) {
      return absl::OkStatus();
    }
    const int owner = range.owner.first;
    return Violation("race: ", TaskName(now_), " ", verb, " ", Name(buffer), " on stream ",
                     StreamOf(now_), " without waiting for ", TaskName(other), " on stream ",
                     StreamOf(other), ", which ", other_verb, " ",
                     owner == buffer ? "it" : Name(owner) + " in the same memory");
  }

  std::string WhyMissing(const Contents& contents, std::string_view unwritten) const {
    if (!contents.lost_to) return std::string(unwritten);
    return absl::StrCat("after ", TaskName(contents.lost_to->first), " overwrote it with ",
                        Name(contents.lost_to->second));
  }

  // With too few slots, a later micro-batch overwrites a value in perfect order.
  absl::Status CheckMicrobatch(int buffer, const Range& range) const {
    const Task& task = tasks_[now_];
    if (!task.in_loop || is_carried_[buffer] || range.owner.first != buffer ||
        tasks_[range.writer].microbatch == task.microbatch) {
      return absl::OkStatus();
    }
    return Violation(TaskName(now_), " reads ", Name(buffer), " for micro-batch ", task.microbatch,
                     ", but ", TaskName(range.writer), " last wrote it for micro-batch ",
                     tasks_[range.writer].microbatch);
  }

  absl::Status Read(int buffer, const Footprint& footprint) {
    const Access access = AccessTo(buffer, footprint);
    const Contents& contents = ContentsOf(access.copy);
    if (!contents.pieces.Cover(footprint)) {
      return Violation(TaskName(now_), " reads ", Name(buffer), " ",
                       WhyMissing(contents, "before it is written"));
    }
    const auto [first, last] = RangesOf(access);
    for (auto entry = first; entry != last; ++entry) {
      Range& range = entry->second;
      ABSL_RETURN_IF_ERROR(CheckOrder("reads", buffer, range.writer, "writes", range));
      ABSL_RETURN_IF_ERROR(CheckMicrobatch(buffer, range));
      const auto earlier = std::ranges::find(range.readers, StreamOf(now_),
                                             [&](int reader) { return StreamOf(reader); });
      if (earlier == range.readers.end()) {
        range.readers.push_back(now_);
      } else {
        *earlier = now_;
      }
    }
    return absl::OkStatus();
  }

  // Gives `range` of the arena, which starts at `begin`, to another buffer.
  absl::Status Evict(int64_t begin, const Range& range, int buffer) {
    const int owner = range.owner.first;
    if (IsKept(owner)) {
      return Violation(TaskName(now_), " writes ", Name(buffer), " over ", Name(owner),
                       ", whose tensor must outlast the step");
    }
    if (tasks_[now_].passage == nullptr &&
        (range.writer == now_ || std::ranges::count(range.readers, now_) > 0)) {
      return Violation(TaskName(now_), " writes ", Name(buffer), " over ", Name(owner),
                       ", which it uses itself");
    }
    const Buffer& victim = program_.buffers[owner];
    const int64_t base = victim.OffsetFor(range.owner.second);
    const int64_t width = ByteWidth(victim.type);
    Contents& contents = ContentsOf(range.owner);
    if (contents.pieces.Drop((begin - base) / width, DivideUp(range.end - base, width))) {
      contents.lost_to = {now_, buffer};
    }
    return absl::OkStatus();
  }

  absl::Status Write(int buffer, const Footprint& footprint) {
    const Access access = AccessTo(buffer, footprint);
    const auto [first, last] = RangesOf(access);
    for (auto entry = first; entry != last; ++entry) {
      const Range& range = entry->second;
      if (range.owner != access.copy) ABSL_RETURN_IF_ERROR(Evict(entry->first, range, buffer));
      for (int reader : range.readers) {
        ABSL_RETURN_IF_ERROR(CheckOrder("writes", buffer, reader, "reads", range));
      }
      ABSL_RETURN_IF_ERROR(CheckOrder("writes", buffer, range.writer, "writes", range));
    }
    if (first != last && first->first == access.begin) {
      ranges_.erase(std::next(first), last);
      first->second = {access.end, access.copy, now_};
    } else {
      ranges_.emplace_hint(ranges_.erase(first, last), access.begin,
                           Range{access.end, access.copy, now_});
    }
    if (now_ == kBeforeStep || !tasks_[now_].in_loop) is_carried_[buffer] = true;
    ContentsOf(access.copy).pieces.Add(footprint);
    return absl::OkStatus();
  }

  // Start-up must leave every lasting tensor whole, and a step every output.
  absl::Status CheckResults() {
    const bool startup = phase_ == Phase::kStartup;
    for (int buffer = 0; buffer < std::ssize(program_.buffers); ++buffer) {
      const std::optional<Footprint> shard = ShardIn(buffer);
      if (!shard || (startup && !IsLasting(*TensorIn(buffer)))) continue;
      const Contents& contents = ContentsOf({buffer, 0});
      if (contents.pieces.Cover(*shard)) continue;
      return Violation(startup ? "start-up" : "a step", " ends without tensor '",
                       Printable(TensorIn(buffer)->name()), "' in ", Name(buffer), ", ",
                       WhyMissing(contents, "as not all of it is written"));
    }
    return absl::OkStatus();
  }

  const Plan& plan_;
  const RankProgram& program_;
  const std::vector<Task>& tasks_;
  Phase phase_;

  int now_ = kBeforeStep;
  std::vector<Clock> clocks_;
  // By buffer: it got a value outside the loop, as an accumulator does, and serves all
  // micro-batches.
  std::vector<bool> is_carried_;
  absl::flat_hash_map<std::pair<const Instruction*, const Passage*>, std::vector<Touch>> touches_;
  absl::flat_hash_map<int, Clock> clock_at_signal_;
  Ranges ranges_;
  // By buffer and slot.
  std::vector<std::vector<Contents>> contents_;
};

}  // namespace

absl::Status VerifyMemory(const Plan& plan, const Timeline& timeline, Phase phase) {
  return MemoryVerifier(plan, timeline, phase).Verify();
}

}  // namespace apcc::plan
