#include "compiler/import/masked_softmax.h"

#include "compiler/import/building_blocks.h"

namespace apcc {

Value RepairExportedSoftmax(Builder& b, Value condition, Value if_true, Value if_false) {
  auto softmax = if_false.getDefiningOp<SoftmaxOp>();
  auto is_nan = condition.getDefiningOp<MapOp>();
  if (!softmax || !is_nan || is_nan.getFunction() != proto::NOT_EQUAL ||
      llvm::count(is_nan.getInputs(), if_false) != 2 || !IsSpreadSplatOf(if_true, 0)) {
    return nullptr;
  }
  return b.Softmax(softmax.getInput(), softmax.getDim(), /*zero_if_all_hidden=*/true);
}

}  // namespace apcc
