#include "ir/dialect/builder.h"
#include "passes/passes.h"
#include "passes/precision/narrowing.h"
#include "passes/precision/needs.h"
#include "passes/precision/parameters.h"
#include "passes/precision/widening.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"

namespace apcc {

#define GEN_PASS_DEF_PRECISIONPASS
#include "passes/passes.h.inc"

namespace {

// The type of the model's first 16-bit product. Such a model has chosen its own precisions.
std::optional<ElementType> OwnHalfType(ProgramOp program) {
  for (Operation& op : *program.getBody()) {
    if (IsContraction(&op) && IsHalf(ElementTypeOf(op.getResult(0)))) {
      return ElementTypeOf(op.getResult(0));
    }
  }
  return std::nullopt;
}

// A gather of one element from each row, as a loss picks its label's logit, would need the rows
// and their gradient in memory, in f32. A masked sum fuses with the softmax instead, and their
// gradients cancel before they are rounded.
void PickBySum(GatherOp op) {
  Value table = op.getTable();
  const int64_t last = RankOf(table) - 1;
  const ArrayRef<int64_t> rows = ShapeOf(table).drop_back();
  if (ElementTypeOf(table) != proto::F32 || last == 0 || op.getBatch() != last ||
      op.getType().getNumElements() != ElementCount(rows) || op->hasAttr(kAnnotationAttr)) {
    return;
  }
  Builder b(op);
  const int64_t length = ShapeOf(table).back();
  // This small gather still reports an index that is out of range.
  Value picks = b.Gather(b.Iota(proto::I32, length), b.Reshape(op.getIndices(), rows), 0);
  Value is_picked =
      b.Map(proto::EQUAL, {b.Unreduce(picks, TypeOf(table), last),
                           b.Broadcast(b.Iota(proto::I32, length), TypeOf(table), last)});
  Value sums = b.Reduce(proto::SUM, b.Select(is_picked, table, b.SplatLike(table, 0)), last);
  op.replaceAllUsesWith(b.Reshape(sums, ShapeOf(op)));
  op.erase();
}

// For a model in 16 bits: softmax and the norms work in f32, and views stay on the narrow side.
void WidenStatistics(Operation* op) {
  Builder b(op);
  Value input = op->getNumOperands() > 0 ? op->getOperand(0) : Value();
  if (IsView(op) && IsWidening(input.getDefiningOp())) {
    Value narrow = input.getDefiningOp()->getOperand(0);
    op->setOperand(0, narrow);
  } else if (llvm::isa<SoftmaxOp, LogSumExpOp, NormalizeOp>(op) && IsHalf(ElementTypeOf(input))) {
    op->setOperand(0, b.Convert(input, proto::F32));
  } else {
    return;
  }
  Value result = op->getResult(0);
  result.setType(WithElementType(TypeOf(result), ElementTypeOf(op->getOperand(0))));
  b.ops().setInsertionPointAfter(op);
  Value restored = b.Convert(result, ElementTypeOf(input));
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

struct PrecisionPass : impl::PrecisionPassBase<PrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return signalPassFailure();
    const ElementType wanted = settings->precision();
    const std::optional<ElementType> own = OwnHalfType(program);
    if (own && IsHalf(wanted) && *own != wanted) {
      program.emitError("the model computes in ")
          << TypeName(*own) << ", so it cannot take --precision " << TypeName(wanted)
          << "; leave that out, or export the model in float32";
      return signalPassFailure();
    }
    const ElementType computed = own.value_or(IsHalf(wanted) ? wanted : proto::F32);
    if (const ElementType reduced = settings->gradient_precision();
        IsHalf(reduced) && reduced != computed) {
      mlir::emitRemark(program.getLoc(), "--gradient-precision ")
          << TypeName(reduced) << " changes nothing, since gradients are computed in "
          << TypeName(computed);
    }
    AddMasters(program);
    for (Operation& op : llvm::make_early_inc_range(*program.getBody())) {
      if (!llvm::isa<BroadcastOp>(op)) WidenStatistics(&op);
    }
    if (own || IsHalf(wanted)) {
      for (GatherOp op : llvm::make_early_inc_range(program.getOps<GatherOp>())) PickBySum(op);
    }
    if (!own && IsHalf(wanted) && !Narrow(program, wanted)) {
      mlir::emitRemark(program.getLoc(), "--precision ")
          << TypeName(wanted) << " changes nothing: the model has no f32 product or table";
    }
    EraseUnused(*program.getBody());
  }
};

}  // namespace
}  // namespace apcc
