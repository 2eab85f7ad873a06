#include "ir/dialect/builder.h"
#include "passes/passes.h"
#include "passes/support/execution.h"
#include "passes/support/traffic.h"

namespace apcc {

#define GEN_PASS_DEF_INSERTSYNCSPASS
#include "passes/passes.h.inc"

namespace {

using Clock = StreamClocks::Clock;

// For each stream, the place of its last op that wrote the buffer, and that touched it at all.
struct History {
  Clock wrote{};
  Clock touched{};
};

struct InsertSyncsPass : impl::InsertSyncsPassBase<InsertSyncsPass> {
  void runOnOperation() override {
    const Storage storage(getOperation());
    std::vector<History> histories(storage.buffers().size());
    StreamClocks clocks;
    SmallVector<Operation*> by_place = {nullptr};
    int events = 0;

    for (Operation& op : llvm::make_early_inc_range(*getOperation().getBody())) {
      const Storage::Accesses accesses = storage.AccessesOf(&op);
      if (accesses.reads.empty() && accesses.writes.empty()) continue;
      const int stream = StreamOf(&op);
      Clock needed{};
      auto need = [&](const Clock& places) {
        for (int s = 0; s < kStreamCount; ++s) needed[s] = std::max(needed[s], places[s]);
      };
      for (int buffer : accesses.reads) need(histories[buffer].wrote);
      for (int buffer : accesses.writes) need(histories[buffer].touched);

      if (op.hasAttr(kPrefetchAttr)) {
        needed[kComputeStream] = clocks.Known(kComputeStream)[kComputeStream];
      }
      // The latest op first, because waiting for it may imply the others.
      llvm::sort(needed, std::greater());
      for (int place : needed) {
        if (place == 0 || place <= clocks.Known(stream)[StreamOf(by_place[place])]) continue;
        Builder builder(&op);
        const int event = SignalOf(by_place[place]).value_or(events);
        if (event == events) ++events;
        by_place[place]->setDiscardableAttr(kSignalAttr, builder.ops().getI64IntegerAttr(event));
        SetStream(builder.Create<WaitOp>(int64_t{event}), stream);
        clocks.Wait(stream, place);
      }

      if (llvm::isa<AwaitOp>(op)) {
        op.erase();
        continue;
      }
      const int place = static_cast<int>(by_place.size());
      by_place.push_back(&op);
      clocks.Run(stream, place);
      for (int buffer : accesses.reads) histories[buffer].touched[stream] = place;
      for (int buffer : accesses.writes) {
        histories[buffer].wrote[stream] = histories[buffer].touched[stream] = place;
      }
    }
  }
};

}  // namespace
}  // namespace apcc
