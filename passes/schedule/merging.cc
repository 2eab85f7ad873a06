#include "passes/schedule/merging.h"

#include "absl/strings/str_cat.h"
#include "ir/dialect/builder.h"
#include "ir/layout/transfer.h"
#include "passes/support/block_order.h"
#include "passes/support/traffic.h"

namespace apcc {

bool CanMerge(CollectiveOp a, CollectiveOp b) {
  return a.getKind() == b.getKind() && !IsExchange(a.getKind()) &&
         a.getFrom(0).mesh == b.getFrom(0).mesh &&
         a.getFrom(0).reduction == b.getFrom(0).reduction &&
         ElementTypeOf(a.getOperand(0)) == ElementTypeOf(b.getOperand(0)) &&
         a.getAxes() == b.getAxes();
}

CollectiveOp MergeCollectives(ArrayRef<CollectiveOp> members) {
  CollectiveOp last = members.back();
  SmallVector<Value> inputs;
  SmallVector<Value> outputs;
  for (CollectiveOp member : members) {
    llvm::append_range(inputs, member.getInputs());
    llvm::append_range(outputs, member.getOutputs());
  }
  Builder builder(last);
  if (members.size() > 1) {
    SourceName source = SourceNameOf(last.getLoc());
    absl::StrAppend(&source.name, " and ", inputs.size() - 1, " more");
    auto is_elsewhere = [&](CollectiveOp op) {
      return SourceNameOf(op.getLoc()).module != source.module;
    };
    if (!last->hasAttr(kBucketAttr) && llvm::any_of(members, is_elsewhere)) source.module.clear();
    builder.set_location(MakeLocation(last.getContext(), {source.name, source.module}));
  }
  auto merged =
      builder.Create<CollectiveOp>(mlir::ValueRange(outputs).getTypes(), last.getKind(), inputs);
  merged->setDiscardableAttrs(last->getDiscardableAttrDictionary());
  for (auto [output, result] : llvm::zip(outputs, merged.getResults())) {
    output.replaceAllUsesWith(result);
    GatherViews(result);
  }
  for (CollectiveOp member : members) member.erase();
  return merged;
}

}  // namespace apcc
