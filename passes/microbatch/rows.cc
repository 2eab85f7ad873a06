#include "passes/microbatch/rows.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/layout/layout_text.h"
#include "passes/microbatch/pieces.h"
#include "passes/support/block_order.h"

namespace apcc::microbatch {
namespace {

// A spec that spells out a dimension's factors has the batch's size in it.
std::string NarrowSpec(const Mesh& mesh, llvm::StringRef spec, Value value,
                       const std::optional<Place>& place, int64_t count) {
  const absl::StatusOr<ShardingSpec> parsed = ParseSpec(mesh, spec, ShapeOf(value));
  if (!place || !parsed.ok()) return spec.str();
  const std::optional<DimLayout>& exact = parsed->dims[place->dim].exact;
  if (!exact) return spec.str();
  std::vector<DimLayout> parts = exact->Split({place->outer, place->size, place->inner});
  parts[1] = DimLayout({Factor{place->rows(count), parts[1].axes()}});
  std::vector<std::string> entries = absl::StrSplit(spec.str(), ',');
  entries[place->dim] = FormatDimLayout(mesh, DimLayout::Join(parts));
  return absl::StrJoin(entries, ",");
}

AnnotationAttr NarrowAnnotation(AnnotationAttr annotation, Operation* op, const Passage& passage,
                                int64_t count) {
  mlir::Builder attributes(op->getContext());
  auto narrow = [&](mlir::ArrayAttr specs, mlir::ValueRange values,
                    ArrayRef<std::optional<Place>> places) {
    SmallVector<mlir::Attribute> entries(specs.getValue());
    for (auto [entry, value, place] : llvm::zip(entries, values, places)) {
      if (const auto spec = llvm::dyn_cast<mlir::StringAttr>(entry)) {
        entry = attributes.getStringAttr(
            NarrowSpec(annotation.getMesh().getMesh(), spec, value, place, count));
      }
    }
    return attributes.getArrayAttr(entries);
  };
  return AnnotationAttr::get(op->getContext(), annotation.getMesh(),
                             narrow(annotation.getOperands(), op->getOperands(), passage.operands),
                             narrow(annotation.getResults(), op->getResults(), passage.result));
}

// Simplification folds what is small into constants. Those that were a broadcast or an iota become
// one again. Null for any other.
Value NarrowConstant(Builder& b, ConstantOp constant, const Place& place, int64_t count) {
  const TensorType type = NarrowType(constant, place, count);
  if (const std::optional<HostTensor> splat = SplatValue(constant)) return b.Constant(type, *splat);
  const HostTensor values = ValuesOf(constant);
  const int64_t before = ElementCount(ShapeOf(constant).take_front(place.dim)) * place.outer;
  const int64_t after = ElementCount(ShapeOf(constant).drop_front(place.dim + 1)) * place.inner;
  auto first_example = [&](int64_t times) {
    return values.Strided({before, times, after}, {place.size * after, 0, 1});
  };
  if (first_example(place.size).ToBytes() == values.ToBytes()) {
    return b.Constant(type, first_example(place.rows(count)));
  }
  if (!llvm::equal(values.ints, llvm::seq(values.size()))) return nullptr;
  Value indices = WholeIndices(b, {0, before, place.size, after}, count);
  return b.Reshape(b.Convert(indices, values.type), type);
}

}  // namespace

Value Rows::Of(Value value, const Place& place) {
  if (Value rows = Known(value, place)) return rows;
  Value rows = Make(value, place);
  return Known(value, place) = rows;
}

Value Rows::Make(Value value, const Place& place) {
  Operation* op = value.getDefiningOp();
  if (Value stacked = StackedInput(value, place)) {
    Builder b = BuilderAfter(stacked);
    return b.Gather(stacked, MicrobatchNumber(b), 0);
  }
  if (const Passage passage = FollowResult(op, place);
      passage.kind == FactorKind::kParallel && !whole_.contains(value)) {
    return Narrow(op, passage);
  }
  Builder b = BuilderAfter(value);
  if (auto constant = llvm::dyn_cast<ConstantOp>(op)) {
    if (Value rows = NarrowConstant(b, constant, place, inputs_.count)) return rows;
  }
  Value indices = WholeIndices(b, place, inputs_.count);
  return llvm::isa<IotaOp>(op) ? b.Convert(indices, ElementTypeOf(value))
                               : b.Gather(value, indices, place.dim);
}

Value Rows::Narrow(Operation* op, const Passage& passage) {
  const int64_t count = inputs_.count;
  Value result = op->getResult(0);
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, place] : llvm::zip(operands, passage.operands)) {
    if (place) operand = Of(operand, *place);
  }
  Builder b = BuilderAfter(result);
  // A repeat changes no maximum, and a scatter's indices are no terms.
  if (passage.kind == FactorKind::kSum) {
    const size_t terms = llvm::isa<EinsumOp>(op) ? 2 : 1;
    for (auto [operand, place] :
         llvm::zip(operands, ArrayRef(passage.operands).take_front(terms))) {
      if (place) operand = WithoutRepeat(b, operand, *place, count);
    }
  }
  Operation* narrow = b.ops().clone(*op);
  narrow->setOperands(operands);
  if (const auto annotation = op->getAttrOfType<AnnotationAttr>(kAnnotationAttr)) {
    narrow->setDiscardableAttr(kAnnotationAttr, NarrowAnnotation(annotation, op, passage, count));
  }
  if (!passage.result) return narrow->getResult(0);

  const Place& place = *passage.result;
  narrow->getResult(0).setType(NarrowType(result, place, count));
  if (auto slice = llvm::dyn_cast<SliceOp>(narrow); slice && slice.getDim() == place.dim) {
    slice.setStart(slice.getStart() / place.size * place.rows(count));
  } else if (auto constraint = llvm::dyn_cast<ConstraintOp>(narrow)) {
    constraint.setSpec(
        NarrowSpec(constraint.getMesh().getMesh(), constraint.getSpec(), result, place, count));
  }
  return Known(result, place) = narrow->getResult(0);
}

Value Rows::ConstrainStacked(Value stacked, ConstraintOp constraint, const Place& place) const {
  const std::string spec = NarrowSpec(constraint.getMesh().getMesh(), constraint.getSpec(),
                                      constraint, place, inputs_.count);
  Builder b = BuilderAfter(stacked);
  return b.Create<ConstraintOp>(stacked.getType(), stacked, constraint.getMesh(),
                                b.ops().getStringAttr("_," + spec), constraint.getPatternAttr());
}

Value Rows::StackedInput(Value value, const Place& place) {
  if (auto constraint = value.getDefiningOp<ConstraintOp>()) {
    Value stacked = StackedInput(constraint.getInput(), place);
    return stacked ? ConstrainStacked(stacked, constraint, place) : nullptr;
  }
  const auto split = inputs_.places.find(value);
  if (split == inputs_.places.end() || split->second != place || !CanStack(place, inputs_.count)) {
    return nullptr;
  }
  Value& stacked = stacked_[value];
  if (!stacked) {
    const TensorType type = StackedType(NarrowType(value, place, inputs_.count), inputs_.count);
    stacked = BuilderAfter(value).Input(value.getDefiningOp<InputOp>().getName(), type);
    MarkStacked(stacked.getDefiningOp(), place);
  }
  return stacked;
}

void Rows::CleanUp(ProgramOp program) {
  EraseUnused(*program.getBody());
  // An input stays in one form at least, so that the plan takes the same data.
  for (auto [whole, stacked] : stacked_) {
    if (whole.use_empty()) {
      whole.getDefiningOp()->erase();
    } else if (stacked.use_empty()) {
      stacked.getDefiningOp()->erase();
    }
  }
}

}  // namespace apcc::microbatch
