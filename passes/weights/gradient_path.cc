#include "passes/weights/gradient_path.h"

#include "passes/support/microbatches.h"
#include "passes/support/traffic.h"

namespace apcc {

Value BuildGradientPath(Builder& b, WorkingCopyOp copy, Value gradient) {
  const TensorType stored = TypeOf(copy.getParameter());
  const mlir::UnitAttr mark = b.ops().getUnitAttr();
  Value terms = b.Convert(gradient, copy.getGradientType());
  if (terms != gradient) terms.getDefiningOp()->setDiscardableAttr(kReduceLaterAttr, mark);

  const int microbatches = MicrobatchesOf(copy->getParentOfType<ProgramOp>());
  auto total = [&](Value each) -> Value {
    if (microbatches == 1) return each;
    return b.Create<TotalOp>(each.getType(), proto::SUM, each, int64_t{microbatches});
  };
  // Up to stage 1 whole gradients accumulate, and are reduced once. From there on only shards do.
  const bool is_transient = copy.getZero() > 1;
  if (!is_transient) terms = total(terms);

  auto reduced = b.Create<ReshardOp>(WithElementType(stored, copy.getGradientType()), terms);
  reduced->setDiscardableAttr(kGradientAttr, mark);
  if (copy.getZero() > 0) reduced->setDiscardableAttr(kBucketAttr, copy.getLayerAttr());
  if (is_transient) reduced->setDiscardableAttr(kTransientAttr, mark);
  Value shards = b.Convert(reduced, ElementTypeOf(stored));
  return is_transient ? total(shards) : shards;
}

}  // namespace apcc
