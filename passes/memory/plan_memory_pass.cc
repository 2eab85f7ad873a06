// Finds each buffer's lifetime on the compute stream's clock. Work on another stream may start as
// soon as what it waited for has finished, and is over only when compute has waited for it.
#include <deque>
#include <limits>

#include "passes/memory/arena.h"
#include "passes/passes.h"
#include "passes/support/execution.h"

namespace apcc {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "passes/passes.h.inc"

namespace {

constexpr int kForever = std::numeric_limits<int>::max();

std::vector<Lifetime> FindLifetimes(ProgramOp program, const Storage& storage) {
  std::vector<Lifetime> lifetimes;
  for (const Storage::Buffer& buffer : storage.buffers()) {
    lifetimes.push_back(buffer.lasting ? Lifetime{0, kForever, buffer.bytes}
                                       : Lifetime{kForever, 0, buffer.bytes});
  }
  auto extend = [&](int buffer, int first, int last) {
    lifetimes[buffer].first = std::min(lifetimes[buffer].first, first);
    lifetimes[buffer].last = std::max(lifetimes[buffer].last, last);
  };

  StreamClocks clocks;
  llvm::DenseMap<int64_t, int> event_places;
  // For each stream, the (place, buffer) accesses that compute has not waited for.
  std::array<std::deque<std::pair<int, int>>, kStreamCount> in_flight;
  int place = 0;
  for (Operation& op : *program.getBody()) {
    const int stream = StreamOf(&op);
    ++place;
    if (auto wait = llvm::dyn_cast<WaitOp>(op)) {
      if (event_places.contains(wait.getEvent()))
        clocks.Wait(stream, event_places[wait.getEvent()]);
      for (auto [s, pending] : llvm::enumerate(in_flight)) {
        const int finished = clocks.Known(kComputeStream)[s];
        for (; !pending.empty() && pending.front().first <= finished; pending.pop_front()) {
          extend(pending.front().second, kForever, place);
        }
      }
      continue;
    }
    const Storage::Accesses accesses = storage.AccessesOf(&op);
    for (int buffer : llvm::concat<const int>(accesses.reads, accesses.writes)) {
      if (stream == kComputeStream) {
        extend(buffer, place, place);
      } else {
        extend(buffer, clocks.Known(stream)[kComputeStream] + 1, 0);
        in_flight[stream].emplace_back(place, buffer);
      }
    }
    clocks.Run(stream, place);
    if (const std::optional<int> event = SignalOf(&op)) event_places[*event] = place;
  }
  for (const auto& pending : in_flight) {
    for (const auto& [unused, buffer] : pending) extend(buffer, kForever, kForever);
  }
  return lifetimes;
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const Storage storage(program);
    const ArenaLayout layout = PackArena(FindLifetimes(program, storage));
    program.setArenaBytes(layout.bytes);
    for (const Storage::Buffer& buffer : storage.buffers()) {
      Operation* op = buffer.origin.getDefiningOp();
      if (op->hasAttr(kOffsetsAttr)) continue;
      SmallVector<int64_t> offsets;
      for (Value result : op->getResults())
        offsets.push_back(layout.offsets[storage.BufferOf(result)]);
      op->setDiscardableAttr(kOffsetsAttr, mlir::DenseI64ArrayAttr::get(&getContext(), offsets));
    }
  }
};

}  // namespace
}  // namespace apcc
