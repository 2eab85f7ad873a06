#include "compiler/import/masked_softmax.h"

#include <limits>

#include "llvm/ADT/SetVector.h"

namespace apcc {
namespace {

bool DependsOnInput(Value value) {
  llvm::SetVector<Operation*> seen;
  seen.insert(value.getDefiningOp());
  for (size_t next = 0; next < seen.size(); ++next) {
    if (llvm::isa<InputOp>(seen[next])) return true;
    for (Value operand : seen[next]->getOperands()) seen.insert(operand.getDefiningOp());
  }
  return false;
}

MapOp FindMap(Value value, proto::ScalarFunction function) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : nullptr;
}

}  // namespace

Value MaskedSoftmax(Builder& b, Value scores, Value mask) {
  const int64_t last = RankOf(scores) - 1;
  // Heads usually share the mask, so it is examined before it is broadcast.
  SmallVector<int64_t> dims = OtherDims(last + 1, {});
  auto broadcast = mask.getDefiningOp<BroadcastOp>();
  if (broadcast && llvm::is_contained(broadcast.getDims(), last)) {
    dims.assign(broadcast.getDims().begin(), broadcast.getDims().end());
    mask = broadcast.getInput();
  }
  const int64_t row = RankOf(mask) - 1;
  Value best = b.Reduce(proto::MAX, mask, row);
  Value is_hidden =
      b.Map(proto::EQUAL, {best, b.SplatLike(best, -std::numeric_limits<double>::infinity())});
  mask = b.Select(b.Unreduce(is_hidden, TypeOf(mask), row), b.SplatLike(mask, 0), mask);
  Value weights = b.Softmax(b.Add(scores, b.Broadcast(mask, TypeOf(scores), dims)), last);
  dims.pop_back();
  return b.Select(b.Broadcast(is_hidden, TypeOf(scores), dims), b.SplatLike(weights, 0), weights);
}

Value RepairExportedSoftmax(Builder& b, Value condition, Value if_true, Value if_false) {
  auto softmax = if_false.getDefiningOp<SoftmaxOp>();
  MapOp is_nan = FindMap(condition, proto::NOT_EQUAL);
  if (!softmax || !is_nan || llvm::count(is_nan.getInputs(), if_false) != 2 ||
      !IsSplatOf(if_true, 0) || softmax.getDim() != RankOf(if_false) - 1) {
    return nullptr;
  }
  MapOp sum = FindMap(softmax.getInput(), proto::ADD);
  if (!sum || !DependsOnInput(sum.getInputs()[1])) return nullptr;
  Value weights = MaskedSoftmax(b, sum.getInputs()[0], sum.getInputs()[1]);
  return b.Select(b.Map(proto::NOT_EQUAL, {weights, weights}), if_true, weights);
}

}  // namespace apcc
