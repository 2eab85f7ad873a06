#include "passes/passes.h"
#include "passes/schedule/events.h"
#include "passes/schedule/slots.h"
#include "passes/support/calls.h"
#include "passes/support/execution.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_INSERTSYNCSPASS
#include "passes/passes.h.inc"

namespace {

using Clock = StreamClocks::Clock;

// Orders the streams within one part of a program.
class Synchronizer {
 public:
  Synchronizer(const Storage& storage, Events& events) : storage_(storage), events_(events) {}

  // Other streams start no sooner than compute has come to `place`.
  void Fork(Operation* place) { start_ = Run(Events::Mark(place)); }

  void Visit(Operation* op) {
    const Storage::Accesses accesses = storage_.AccessesOf(op);
    if (accesses.reads.empty() && accesses.writes.empty()) return;
    Clock needed{start_};
    auto need = [&](const Clock& places) {
      for (int s = 0; s < kStreamCount; ++s) needed[s] = std::max(needed[s], places[s]);
    };
    for (int buffer : accesses.reads) need(histories_[buffer].wrote);
    for (int buffer : accesses.writes) need(histories_[buffer].touched);
    if (op->hasAttr(kPrefetchAttr)) needed[kComputeStream] = latest_[kComputeStream];
    const int stream = StreamOf(op);
    WaitFor(needed, stream, op);
    if (llvm::isa<AwaitOp>(op)) return;

    const int place = Run(op);
    for (int buffer : accesses.reads) histories_[buffer].touched[stream] = place;
    for (int buffer : accesses.writes) {
      histories_[buffer].wrote[stream] = histories_[buffer].touched[stream] = place;
    }
  }

  // Compute waits for all other streams before `place`.
  void Join(Operation* place) { WaitFor(latest_, kComputeStream, place); }

 private:
  // For each stream, the place of its last op that wrote the buffer, and that touched it at all.
  struct History {
    Clock wrote{};
    Clock touched{};
  };

  int Run(Operation* op) {
    const int place = static_cast<int>(by_place_.size());
    by_place_.push_back(op);
    clocks_.Run(StreamOf(op), place);
    return latest_[StreamOf(op)] = place;
  }

  void WaitFor(Clock needed, int stream, Operation* before) {
    // The latest op first, because waiting for it may imply the others.
    llvm::sort(needed, std::greater());
    for (int place : needed) {
      if (place == 0 || place <= clocks_.Known(stream)[StreamOf(by_place_[place])]) continue;
      events_.Wait(stream, before, by_place_[place]);
      clocks_.Wait(stream, place);
    }
  }

  const Storage& storage_;
  Events& events_;
  llvm::DenseMap<int, History> histories_;
  StreamClocks clocks_;
  SmallVector<Operation*> by_place_ = {nullptr};
  Clock latest_{};
  int start_ = 0;
};

bool UsesOtherStreams(const ProgramPart& part) {
  return llvm::any_of(part.ops, [](Operation* op) { return StreamOf(op) != kComputeStream; });
}

struct InsertSyncsPass : impl::InsertSyncsPassBase<InsertSyncsPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const Storage storage(program);
    const std::vector<ProgramPart> parts = PartsOf(program);
    Events events;
    for (const auto& [index, part] : llvm::enumerate(parts)) {
      if (part.IsTransfer() || !UsesOtherStreams(part)) continue;
      // A call is complete in itself, so that the schedule may put any other beside it.
      Synchronizer synchronizer(storage, events);
      if (part.marker) synchronizer.Fork(part.ops.front());
      for (Operation* op : part.ops) synchronizer.Visit(op);
      if (index + 1 < parts.size()) synchronizer.Join(parts[index + 1].marker);
    }
    if (parts.size() > 1) LinkLoopParts(program, parts, storage, events);
    for (AwaitOp op : llvm::make_early_inc_range(program.getOps<AwaitOp>())) op.erase();
  }
};

}  // namespace
}  // namespace apcc
