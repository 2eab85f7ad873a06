#include "passes/partition/owned_rows.h"

#include "llvm/ADT/SetVector.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

DimLayout ExpertsOf(Value table) {
  const Sharding* layout = FindSharding(TypeOf(table));
  return layout != nullptr ? layout->dims[0] : DimLayout(ShapeOf(table)[0]);
}

bool RoutesAlike(RoutedMatmulOp op, Operation* user) {
  auto alike = [&](Value indices, Value table) {
    return indices == op.getIndices() && ExpertsOf(table) == ExpertsOf(op.getTable());
  };
  if (auto outer = llvm::dyn_cast<RoutedOuterOp>(user)) return alike(outer.getIndices(), outer);
  auto matmul = llvm::dyn_cast<RoutedMatmulOp>(user);
  return matmul && alike(matmul.getIndices(), matmul.getTable());
}

// Whether each row of the result is made from the same row of `value`, on the same rank.
bool KeepsRows(Operation* user, Value value) {
  if (llvm::isa<ReshardOp>(user)) {
    return ShardingOf(user->getResult(0)) == ShardingOf(value).Reduced();
  }
  if (auto transpose = llvm::dyn_cast<TransposeOp>(user)) return transpose.getOrder()[0] == 0;
  return llvm::isa<MapOp, ReshapeOp, SliceOp, ConcatOp>(user) &&
         ShapeOf(user->getResult(0)).take_front() == ShapeOf(value).take_front();
}

}  // namespace

std::optional<SmallVector<Value>> FindOwnedRows(RoutedMatmulOp op) {
  if (IsPartial(op) &&
      !std::ranges::is_permutation(ShardingOf(op).partial, ExpertsOf(op.getTable()).axes())) {
    return std::nullopt;
  }
  llvm::SetVector<Value, SmallVector<Value>> rows;
  rows.insert(op);
  for (size_t i = 0; i < rows.size(); ++i) {
    for (Operation* user : rows[i].getUsers()) {
      auto matmul = llvm::dyn_cast<RoutedMatmulOp>(user);
      if (RoutesAlike(op, user) && !(matmul && matmul.getTable() == rows[i])) continue;
      // Another partial term would still have to be summed.
      if (!KeepsRows(user, rows[i]) || llvm::count_if(user->getOperands(), IsPartial) > 1) {
        return std::nullopt;
      }
      rows.insert(user->getResult(0));
    }
  }
  return rows.takeVector();
}

}  // namespace apcc
