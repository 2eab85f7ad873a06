#include "passes/schedule/exposed_collectives.h"

#include "ir/layout/transfer.h"
#include "passes/support/block_order.h"
#include "passes/support/execution.h"

namespace apcc {
namespace {

// Keeps the search linear. So many small kernels hide a collective too.
constexpr int kFarthestOps = 256;

// The first op after `value` that reads it, ends the section or is a matmul.
Operation* NextLandmark(Value value) {
  Operation* op = value.getDefiningOp()->getNextNode();
  for (int i = 0; i < kFarthestOps && op != nullptr; ++i, op = op->getNextNode()) {
    auto shows_value = [&](Value operand) { return RootOf(operand) == value; };
    if (llvm::isa<SectionOp>(op) || IsMatmul(op) ||
        (!IsView(op) && llvm::any_of(op->getOperands(), shows_value))) {
      return op;
    }
  }
  return nullptr;
}

// Whether the schedule pass will start the collective before an earlier matmul.
bool CanStartBehindMatmul(CollectiveOp op) {
  Operation* source = RootOf(op.getOperand(0)).getDefiningOp();
  Operation* earlier = op->getPrevNode();
  for (int i = 0; i < kFarthestOps; ++i, earlier = earlier->getPrevNode()) {
    if (earlier == source || llvm::isa<SectionOp, CollectiveOp>(earlier)) return false;
    if (IsMatmul(earlier)) return true;
  }
  return true;
}

// In pieces, the product would cover only a part of such a collective.
bool HidesLaterCollective(EinsumOp product) {
  Operation* op = product->getNextNode();
  for (int i = 0; i < kFarthestOps && op != nullptr; ++i, op = op->getNextNode()) {
    if (llvm::isa<SectionOp>(op) || IsMatmul(op)) break;
    if (auto later = llvm::dyn_cast<CollectiveOp>(op)) {
      return !later->hasAttr(kBackgroundAttr) && CanStartBehindMatmul(later);
    }
  }
  return false;
}

// The type that has the elements of `type` on each rank, in the shape of `like`. Null if none does.
TensorType Reshaped(TensorType type, Value like) {
  if (type.getShape() == ShapeOf(like)) return type;
  const Sharding& layout = *FindSharding(type);
  const FactorRule rule = FactorRule::Reshape(type.getShape(), ShapeOf(like));
  Assignment assignment(rule);
  assignment.Adopt(rule.operands[0], layout.dims);
  if (assignment.Operand(layout.mesh, 0) != layout) return nullptr;
  return WithSharding(TypeOf(like), assignment.Result(layout.mesh));
}

std::optional<ExposedCollective> FindGather(CollectiveOp op) {
  Value gathered = op.getResult(0);
  if (!BlocksAreInOrder(op.getFrom(0), op.getTo(0)) || CanStartBehindMatmul(op))
    return std::nullopt;
  if (!BlocksAreInOrder(op.getTo(0), op.getFrom(0))) {
    if (!gathered.hasOneUse()) return std::nullopt;
    gathered = gathered.user_begin()->getResult(0);
  }
  auto product = llvm::dyn_cast_if_present<EinsumOp>(NextLandmark(gathered));
  if (!product || HidesLaterCollective(product)) return std::nullopt;
  for (int term = 0; term < 2; ++term) {
    if (BehindReshapes(product.getOperand(term)) == gathered &&
        RootOf(product.getOperand(1 - term)) != gathered) {
      Value shard = op.getOperand(0);
      return {
          {op, product, term, shard, Reshaped(TypeOf(shard), product.getOperand(term)), gathered}};
    }
  }
  return std::nullopt;
}

std::optional<ExposedCollective> FindScatter(CollectiveOp op) {
  Value shard = op.getResult(0);
  Operation* next = NextLandmark(shard);
  // The kernels of a later section hide it too, as the update does for a gradient.
  const bool is_awaited = AnyReader(shard, [&](Operation* reader) { return reader == next; });
  if (!is_awaited || !BlocksAreInOrder(op.getTo(0), op.getFrom(0))) return std::nullopt;
  Operation* source = op.getOperand(0).getDefiningOp();
  if (!BlocksAreInOrder(op.getFrom(0), op.getTo(0))) source = source->getOperand(0).getDefiningOp();
  while (llvm::isa<ReshapeOp>(source) && source->hasOneUse()) {
    source = source->getOperand(0).getDefiningOp();
  }
  auto product = llvm::dyn_cast<EinsumOp>(source);
  if (!product || !product->hasOneUse() ||
      !llvm::isa_and_present<ReblockOp, CollectiveOp>(NextLandmark(product))) {
    return std::nullopt;
  }
  return {{op, product, ExposedCollective::kResult, shard, Reshaped(TypeOf(shard), product)}};
}

}  // namespace

std::optional<ExposedCollective> FindExposed(CollectiveOp op) {
  // The marked ones carry weights and their gradients, and have a schedule of their own.
  if (op.getMoveCount() != 1 || !op->getDiscardableAttrDictionary().empty()) return std::nullopt;
  std::optional<ExposedCollective> found;
  if (op.getKind() == proto::ALL_GATHER) found = FindGather(op);
  if (op.getKind() == proto::REDUCE_SCATTER) found = FindScatter(op);
  return found && found->shard_type ? found : std::nullopt;
}

}  // namespace apcc
