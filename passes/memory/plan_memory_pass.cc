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

// The calls of the loop over micro-batches come in any order, so what passes between one of its
// sections and any other section lives for all of the loop.
class LoopCover {
 public:
  explicit LoopCover(size_t buffers) : uses_(buffers) {}

  void Begin(SectionOp section, int place) {
    if (section.getNumber() && first_ == 0) first_ = place;
    if (IsInLoop()) last_ = place;
    section_ = section;
  }

  bool IsInTransfer() { return section_ && section_.getKind() == "transfer"; }

  void Touch(const Storage::Accesses& accesses, int stream) {
    for (int buffer : llvm::concat<const int>(accesses.reads, accesses.writes)) {
      Use& use = uses_[buffer];
      use.crosses |= use.section != nullptr && use.section != section_;
      use.section = section_;
      use.is_in_loop |= IsInLoop();
    }
    if (!IsInTransfer()) return;
    for (int buffer : accesses.writes) {
      uses_[buffer].crosses = true;
      uses_[buffer].arrives_early = stream != kComputeStream;
    }
  }

  void Extend(std::vector<Lifetime>& lifetimes) const {
    for (auto [lifetime, use] : llvm::zip(lifetimes, uses_)) {
      if (!use.crosses || !use.is_in_loop) continue;
      lifetime.first = use.arrives_early ? 0 : std::min(lifetime.first, first_);
      lifetime.last = std::max(lifetime.last, last_);
    }
  }

 private:
  struct Use {
    Operation* section = nullptr;
    bool crosses = false;
    bool is_in_loop = false;
    // The first receive waits for nothing, so it may overlap the prologue.
    bool arrives_early = false;
  };

  bool IsInLoop() { return section_ && section_.getNumber(); }

  std::vector<Use> uses_;
  SectionOp section_;
  int first_ = 0;
  int last_ = 0;
};

std::vector<Lifetime> FindLifetimes(ProgramOp program, const Storage& storage) {
  std::vector<Lifetime> lifetimes;
  for (const Storage::Buffer& buffer : storage.buffers()) {
    const int64_t bytes = buffer.bytes * buffer.slots;
    lifetimes.push_back(buffer.lasting ? Lifetime{0, kForever, bytes}
                                       : Lifetime{kForever, 0, bytes});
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
  LoopCover loop(lifetimes.size());
  for (Operation& op : *program.getBody()) {
    const int stream = StreamOf(&op);
    ++place;
    if (auto section = llvm::dyn_cast<SectionOp>(op)) loop.Begin(section, place);
    const Storage::Accesses accesses = storage.AccessesOf(&op);
    loop.Touch(accesses, stream);
    if (loop.IsInTransfer()) continue;
    auto wait = llvm::dyn_cast<WaitOp>(op);
    if (wait && wait.getEvent() >= 0) {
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
  loop.Extend(lifetimes);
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
