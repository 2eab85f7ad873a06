#include "passes/recompute/fates.h"

#include <algorithm>

#include "passes/recompute/segments.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

// The most ops in a row that each segment repeats for a value that they share.
constexpr int kLongestShared = 32;
// A sum of at least this many elements, over all ranks, is a statistic.
constexpr int64_t kStatisticTerms = 32;

bool CrossesMeshes(ReshardOp op) {
  const Sharding* from = FindSharding(TypeOf(op.getInput()));
  return from != nullptr && from->mesh != ShardingOf(op).mesh;
}

// Such as batch norm's mean: next to nothing to keep, but a collective to repeat.
bool ReducesStatistic(ReshardOp op) {
  Operation* maker = op.getInput().getDefiningOp();
  if (!IsPartial(op.getInput())) return false;
  while (maker->getNumOperands() > 0 && IsPartial(maker->getOperand(0))) {
    maker = maker->getOperand(0).getDefiningOp();
  }
  return llvm::isa<ReduceOp>(maker) && TypeOf(maker->getOperand(0)).getNumElements() >=
                                           kStatisticTerms * op.getType().getNumElements();
}

bool MayRepeat(Operation* op) {
  if (auto reshard = llvm::dyn_cast<ReshardOp>(op)) {
    return !CrossesMeshes(reshard) && !ReducesStatistic(reshard);
  }
  // A repeat may be fused otherwise and round otherwise, and must not pick other experts then.
  return llvm::isa<Computation>(op) && op->getNumOperands() > 0 && !llvm::isa<TopKOp>(op);
}

bool IsGather(Operation* op) {
  return llvm::isa<ReshardOp>(op) && MayRepeat(op) && !IsPartial(op->getOperand(0)) &&
         FindSharding(TypeOf(op->getOperand(0))) != nullptr &&
         HeldBytes(op->getOperand(0)) < HeldBytes(op->getResult(0));
}

bool IsSplitBy(Value value, std::string_view axis) {
  const Sharding& sharding = ShardingOf(value);
  const std::optional<int> index = sharding.mesh.FindAxis(axis);
  return index && std::ranges::count(sharding.SplitAxes(), *index, &AxisRef::axis) > 0;
}

// The fates of values if they are in no segment.
std::vector<Fate> SharedFates(const ForwardPass& forward, std::string_view sequence_axis) {
  // What must be kept for a value, and the ops in a row that make it from there.
  struct Cost {
    int64_t bytes = 0;
    int length = 0;
  };
  std::vector<Cost> costs(forward.ops().size());
  std::vector<Fate> fates(forward.ops().size(), Fate::kKept);
  auto place_of = [&](Value value) { return forward.PlaceOf(RootOf(value).getDefiningOp()); };
  for (auto [op, cost, fate] : llvm::zip(forward.ops(), costs, fates)) {
    if (op->getNumResults() != 1 || IsView(op)) continue;
    cost.bytes = HeldBytes(op->getResult(0));
    const bool cheap = forward.IsTable(op) ? MayRepeat(op) && !IsProduct(op) &&
                                                 llvm::none_of(op->getOperands(), IsPartial)
                                           : IsMap(op, proto::CONVERT) || IsGather(op);
    if (!cheap) continue;
    Cost again;
    for (Value operand : op->getOperands()) {
      again.bytes += costs[place_of(operand)].bytes;
      again.length = std::max(again.length, costs[place_of(operand)].length + 1);
    }
    if (again.bytes >= cost.bytes || again.length > kLongestShared) continue;
    cost = again;
    Value input = op->getOperand(0);
    const bool regathered =
        !sequence_axis.empty() && !forward.IsTable(op) && !forward.IsWeight(op) &&
        (IsMap(op, proto::CONVERT)
             ? fates[place_of(input)] == Fate::kRegathered
             : IsSplitBy(input, sequence_axis) && !IsSplitBy(op->getResult(0), sequence_axis));
    fate = regathered ? Fate::kRegathered : Fate::kShrunk;
  }
  return fates;
}

}  // namespace

std::vector<Fate> DecideFates(const ForwardPass& forward, ArrayRef<int> segments,
                              std::string_view sequence_axis) {
  std::vector<Fate> fates = SharedFates(forward, sequence_axis);
  for (int place = static_cast<int>(fates.size()) - 1; place >= 0; --place) {
    Operation* op = forward.ops()[place];
    if (segments[place] == kNoSegment || IsView(op) || !MayRepeat(op)) continue;
    // A reader that other segments make again needs its operands for them too.
    const bool leaves = AnyReader(op->getResult(0), [&](Operation* reader) {
      if (!forward.Contains(reader)) return false;
      const int other = forward.PlaceOf(reader);
      return segments[other] != segments[place] || fates[other] == Fate::kShrunk ||
             fates[other] == Fate::kRegathered;
    });
    if (!leaves) fates[place] = Fate::kDropped;
  }
  for (auto [op, fate] : llvm::zip(forward.ops(), fates)) {
    if (IsView(op)) fate = fates[forward.PlaceOf(op->getOperand(0).getDefiningOp())];
  }
  return fates;
}

}  // namespace apcc
