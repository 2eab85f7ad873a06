// Numbers a stage's events, and inserts the waits for them.
#ifndef APCC_PASSES_SCHEDULE_EVENTS_H_
#define APCC_PASSES_SCHEDULE_EVENTS_H_

#include "ir/dialect/builder.h"
#include "passes/support/execution.h"

namespace apcc {

class Events {
 public:
  // Has `stream` wait, before `place`, until `op` has finished.
  WaitOp Wait(int stream, Operation* place, Operation* op) {
    Builder builder(place);
    const int event = SignalOf(op).value_or(count_);
    if (event == count_) ++count_;
    op->setDiscardableAttr(kSignalAttr, builder.ops().getI64IntegerAttr(event));
    auto wait = builder.Create<WaitOp>(int64_t{event});
    SetStream(wait, stream);
    return wait;
  }

  // Something to wait for at `place` on the compute stream, which does nothing.
  static Operation* Mark(Operation* place) { return Builder(place).Create<WaitOp>(int64_t{-1}); }

 private:
  int count_ = 0;
};

}  // namespace apcc

#endif  // APCC_PASSES_SCHEDULE_EVENTS_H_
