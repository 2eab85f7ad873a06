#include "passes/schedule/slots.h"

#include <algorithm>
#include <map>
#include <set>

#include "passes/support/microbatches.h"

namespace apcc {
namespace {

// The parts that touch a buffer, in the order of the program's text. The first writes it.
using Users = SmallVector<int, 4>;

class Linker {
 public:
  Linker(ProgramOp program, ArrayRef<ProgramPart> parts, Events& events)
      : parts_(parts),
        events_(events),
        microbatches_(MicrobatchesOf(program)),
        calls_(LoopCallsOf(program, parts)),
        spans_(parts.size()) {
    for (int i = 0; i < std::ssize(calls_); ++i) {
      std::vector<Span>& spans = spans_[calls_[i].part];
      spans.resize(microbatches_);
      spans[calls_[i].microbatch] = SpanOf(i);
    }
  }

  // Returns the buffer's copies. `writer` is the last op that writes it.
  int Link(const Users& users, Operation* writer) {
    const auto [known, added] = slots_.try_emplace(users);
    if (added) known->second = CountSlots(users);
    const int slots = known->second;
    const int first = users.front();
    bool compute_knows = !IsAside(first);
    for (int user : llvm::drop_begin(users)) {
      if (IsAside(user)) {
        if (!IsAside(first)) Wait(user, writer, 0);
      } else if (!std::exchange(compute_knows, true)) {
        Wait(user, EndOf(first), 0);
      }
    }
    if (slots == microbatches_) return slots;
    // A later micro-batch may write this copy only when the other stream is done with it.
    for (int user : users) {
      if (IsAside(user) != IsAside(first) && (IsAside(user) || user == LastComputing(users))) {
        Wait(first, EndOf(user), slots);
      }
    }
    return slots;
  }

  // The update takes over the loop's memory.
  void JoinTransfers() {
    const auto last = std::ranges::find_if(calls_.rbegin(), calls_.rend(),
                                           [&](PartCall call) { return IsAside(call.part); });
    if (last == calls_.rend() || parts_.back().ops.empty()) return;
    Wait(static_cast<int>(parts_.size()) - 1, EndOf(last->part),
         microbatches_ - 1 - last->microbatch);
  }

 private:
  // The places in the stage's calls during which one of them may be running.
  struct Span {
    int first = 0;
    int last = 0;
  };

  // Whether the part runs beside compute.
  bool IsAside(int part) const {
    return parts_[part].IsTransfer() && StreamOf(parts_[part].ops.front()) != kComputeStream;
  }

  int LastComputing(const Users& users) const {
    return *llvm::find_if(llvm::reverse(users), [&](int user) { return !IsAside(user); });
  }

  // A transfer overlaps the work that is called after it.
  Span SpanOf(int place) const {
    Span span{place, place};
    if (!IsAside(calls_[place].part)) return span;
    while (span.last + 1 < std::ssize(calls_) && IsAside(calls_[span.last].part)) ++span.last;
    return span;
  }

  // The fewest with which no micro-batch writes a copy that an earlier one still needs.
  int CountSlots(const Users& users) const {
    auto is_enough = [&](int slots) {
      for (int earlier = 0; earlier + slots < microbatches_; ++earlier) {
        const int written = spans_[users.front()][earlier + slots].first;
        for (int user : users) {
          if (spans_[user][earlier].last >= written) return false;
        }
      }
      return true;
    };
    int slots = 1;
    while (!is_enough(slots)) ++slots;
    return slots;
  }

  Operation* EndOf(int part) {
    if (IsAside(part)) return parts_[part].ops.back();
    Operation*& end = ends_[part];
    if (end == nullptr) end = Events::Mark(parts_[part + 1].marker);
    return end;
  }

  void Wait(int part, Operation* op, int lag) {
    if (!waits_.emplace(part, op, lag).second) return;
    const int stream = IsAside(part) ? StreamOf(parts_[part].ops.front()) : kComputeStream;
    events_.Wait(stream, parts_[part].marker->getNextNode(), op).setLag(lag);
  }

  ArrayRef<ProgramPart> parts_;
  Events& events_;
  int microbatches_;
  std::vector<PartCall> calls_;
  // By part and micro-batch.
  std::vector<std::vector<Span>> spans_;
  std::map<Users, int> slots_;
  std::map<int, Operation*> ends_;
  std::set<std::tuple<int, Operation*, int>> waits_;
};

void SetSlots(Value origin, int slots) {
  Operation* op = origin.getDefiningOp();
  SmallVector<int64_t> all(op->getNumResults(), 1);
  if (const auto known = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kSlotsAttr)) {
    all.assign(known.asArrayRef().begin(), known.asArrayRef().end());
  }
  all[llvm::cast<mlir::OpResult>(origin).getResultNumber()] = slots;
  op->setDiscardableAttr(kSlotsAttr, mlir::DenseI64ArrayAttr::get(op->getContext(), all));
}

}  // namespace

void LinkLoopParts(ProgramOp program, ArrayRef<ProgramPart> parts, const Storage& storage,
                   Events& events) {
  std::vector<Users> users(storage.buffers().size());
  std::vector<Operation*> writers(users.size());
  for (const auto& [index, part] : llvm::enumerate(parts)) {
    for (Operation* op : part.ops) {
      if (llvm::isa<AwaitOp>(op)) continue;
      const Storage::Accesses accesses = storage.AccessesOf(op);
      for (int buffer : accesses.writes) writers[buffer] = op;
      for (int buffer : llvm::concat<const int>(accesses.reads, accesses.writes)) {
        if (!llvm::is_contained(users[buffer], index))
          users[buffer].push_back(static_cast<int>(index));
      }
    }
  }
  Linker linker(program, parts, events);
  for (auto [buffer, touching, writer] : llvm::zip(storage.buffers(), users, writers)) {
    if (buffer.lasting || touching.size() < 2 || !parts[touching.front()].IsInLoop()) continue;
    const int slots = linker.Link(touching, writer);
    if (slots > 1) SetSlots(buffer.origin, slots);
  }
  linker.JoinTransfers();
}

}  // namespace apcc
