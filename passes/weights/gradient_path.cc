#include "passes/weights/gradient_path.h"

#include "passes/support/traffic.h"

namespace apcc {

Value BuildGradientPath(Builder& b, WorkingCopyOp copy, Value gradient) {
  const TensorType stored = TypeOf(copy.getParameter());
  const mlir::UnitAttr mark = b.ops().getUnitAttr();
  Value terms = b.Convert(gradient, copy.getGradientType());
  if (terms != gradient) terms.getDefiningOp()->setDiscardableAttr(kReduceLaterAttr, mark);

  auto reduced = b.Create<ReshardOp>(WithElementType(stored, copy.getGradientType()), terms);
  reduced->setDiscardableAttr(kGradientAttr, mark);
  if (copy.getZero() > 0) reduced->setDiscardableAttr(kBucketAttr, copy.getLayerAttr());
  if (copy.getZero() > 1) reduced->setDiscardableAttr(kTransientAttr, mark);
  return b.Convert(reduced, ElementTypeOf(stored));
}

}  // namespace apcc
