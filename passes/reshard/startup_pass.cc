#include "absl/strings/str_cat.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"

namespace apcc {

#define GEN_PASS_DEF_STARTUPPASS
#include "passes/passes.h.inc"

namespace {

// A few broadcasts keep their tensors' names. Many would each cost a call, and a list of its group.
constexpr size_t kMostSingleBroadcasts = 32;
constexpr size_t kTensorsPerBroadcast = 64;

bool CanShareBroadcast(StateOp a, StateOp b) {
  return ShardingOf(a).mesh == ShardingOf(b).mesh && ElementTypeOf(a) == ElementTypeOf(b) &&
         ShardingOf(a).ReplicatedAxes() == ShardingOf(b).ReplicatedAxes();
}

void Broadcast(Builder& builder, ArrayRef<StateOp> states) {
  SourceName source = SourceNameOf(StateOp(states.front()).getLoc());
  builder.set_location(StateOp(states.front()).getLoc());
  if (states.size() > 1) {
    absl::StrAppend(&source.name, " and ", states.size() - 1, " more");
    builder.set_location(MakeLocation(builder.ops().getContext(), {source.name, ""}));
  }
  const auto values = llvm::map_to_vector(states, [](StateOp state) -> Value { return state; });
  builder.Create<CollectiveOp>(mlir::TypeRange(), proto::BROADCAST, values);
}

struct StartupPass : impl::StartupPassBase<StartupPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const auto states = llvm::to_vector(program.getOps<StateOp>());
    Builder builder(mlir::OpBuilder::atBlockBegin(program.getBody()), program.getLoc());
    builder.Create<SectionOp>("startup");
    SectionOp first = FindSection(program, "prologue");
    if (!first) first = builder.Create<SectionOp>("forward");
    builder.ops().setInsertionPoint(first);
    // Any rank fills memory faster than it receives.
    auto is_sent = [](StateOp state) {
      return !state.getFillAttr() && !ShardingOf(state).ReplicatedAxes().empty();
    };
    const bool merges = llvm::count_if(states, is_sent) > kMostSingleBroadcasts;
    SmallVector<SmallVector<StateOp>> open;
    for (StateOp state : states) {
      state->moveBefore(first);
      if (!is_sent(state)) continue;
      auto* bucket =
          llvm::find_if(open, [&](const auto& b) { return CanShareBroadcast(b[0], state); });
      if (bucket == open.end()) bucket = &open.emplace_back();
      bucket->push_back(state);
      if (merges && bucket->size() < kTensorsPerBroadcast) continue;
      Broadcast(builder, *bucket);
      open.erase(bucket);
    }
    for (const SmallVector<StateOp>& bucket : open) Broadcast(builder, bucket);
  }
};

}  // namespace
}  // namespace apcc
