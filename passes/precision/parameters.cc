#include "passes/precision/parameters.h"

#include "ir/dialect/builder.h"
#include "passes/autodiff/trained.h"
#include "passes/support/op_kinds.h"

namespace apcc {

bool IsWeight(Operation* op) {
  return IsParameter(op) && llvm::none_of(op->getUsers(), llvm::IsaPred<AssignOp>);
}

Value ReadInHalf(StateOp parameter, ElementType half) {
  const TensorType stored =
      WithElementType(parameter.getType(), parameter->hasAttr(kTrainedAttr) ? proto::F32 : half);
  Value value = parameter;
  value.setType(stored);
  while (value.hasOneUse() && llvm::isa<ConstraintOp>(*value.user_begin())) {
    value = value.user_begin()->getResult(0);
    value.setType(stored);
  }
  Builder b(parameter);
  b.ops().setInsertionPointAfterValue(value);
  Value copy = b.Convert(value, half);
  if (copy != value) value.replaceAllUsesExcept(copy, copy.getDefiningOp());
  return copy;
}

void AddMasters(ProgramOp program) {
  for (StateOp state : program.getOps<StateOp>()) {
    const ElementType type = ElementTypeOf(state.getType());
    if (IsHalf(type) && state->hasAttr(kTrainedAttr) && IsWeight(state)) ReadInHalf(state, type);
  }
}

}  // namespace apcc
