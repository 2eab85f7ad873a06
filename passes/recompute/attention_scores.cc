#include "passes/recompute/attention_scores.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

// Far more ops than any spelling has between the two products.
constexpr size_t kFarthest = 128;

// A product with a matrix of weights is a linear layer, such as a router's.
bool MultipliesActivations(const ForwardPass& forward, Operation* op) {
  return llvm::isa<EinsumOp>(op) && llvm::none_of(op->getOperands(), [&](Value operand) {
           return forward.IsWeight(operand.getDefiningOp()) && RankOf(RootOf(operand)) <= 2;
         });
}

bool IsExponential(Operation* op) { return llvm::isa<SoftmaxOp>(op) || IsMap(op, proto::EXP); }

// The ops on paths from `first` to other products of activations, with no product on the way.
SmallVector<Operation*> OpsTowardsProducts(const ForwardPass& forward, Operation* first) {
  llvm::SetVector<Operation*> reached;
  reached.insert(first);
  for (size_t i = 0; i < std::min(reached.size(), kFarthest); ++i) {
    for (Operation* user : reached[i]->getUsers()) {
      if (forward.Contains(user) && !IsProduct(user)) reached.insert(user);
    }
  }
  SmallVector<Operation*> ops = reached.takeVector();
  llvm::sort(ops, [&](auto* a, auto* b) { return forward.PlaceOf(a) < forward.PlaceOf(b); });
  llvm::SmallPtrSet<Operation*, 32> on_path;
  auto leads_on = [&](Operation* user) {
    return on_path.contains(user) ||
           (forward.Contains(user) && MultipliesActivations(forward, user));
  };
  for (Operation* op : llvm::reverse(ops)) {
    if (llvm::any_of(op->getUsers(), leads_on)) on_path.insert(op);
  }
  llvm::erase_if(ops, [&](Operation* op) { return !on_path.contains(op); });
  // With the last product among them, the weights do not leave their segment.
  for (Operation* op : SmallVector<Operation*>(ops)) {
    for (Operation* user : op->getUsers()) {
      if (leads_on(user) && on_path.insert(user).second) ops.push_back(user);
    }
  }
  return ops;
}

}  // namespace

std::vector<SmallVector<Operation*>> FindAttentionScores(const ForwardPass& forward) {
  std::vector<SmallVector<Operation*>> attentions;
  for (int node : forward.graph().products()) {
    if (!MultipliesActivations(forward, forward.OpOf(node))) continue;
    SmallVector<Operation*> ops = OpsTowardsProducts(forward, forward.OpOf(node));
    if (llvm::any_of(ops, IsExponential)) attentions.push_back(std::move(ops));
  }
  return attentions;
}

}  // namespace apcc
