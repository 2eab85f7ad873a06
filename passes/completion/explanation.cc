#include "passes/completion/explanation.h"

namespace apcc {
namespace {

// For each value: its location, its layout, its annotation, three numbers for each cause, and its
// element type.
constexpr llvm::StringLiteral kExplanationAttr = "apcc.explanation";

}  // namespace

void AttachExplanation(ProgramOp program, ArrayRef<ExplainedValue> values) {
  mlir::Builder attributes(program.getContext());
  SmallVector<mlir::Attribute> entries;
  for (const ExplainedValue& value : values) {
    SmallVector<int32_t> numbers;
    for (auto [axis, from, through] : value.causes) numbers.append({axis, from, through});
    entries.push_back(attributes.getArrayAttr({mlir::LocationAttr(value.location), value.layout,
                                               attributes.getStringAttr(value.annotation),
                                               attributes.getDenseI32ArrayAttr(numbers),
                                               attributes.getI32IntegerAttr(value.type)}));
  }
  program->setDiscardableAttr(kExplanationAttr, attributes.getArrayAttr(entries));
}

std::vector<ExplainedValue> TakeExplanation(ProgramOp program) {
  std::vector<ExplainedValue> values;
  const auto entries =
      llvm::dyn_cast_or_null<mlir::ArrayAttr>(program->removeDiscardableAttr(kExplanationAttr));
  if (!entries) return values;
  for (mlir::ArrayAttr entry : entries.getAsRange<mlir::ArrayAttr>()) {
    ExplainedValue& value = values.emplace_back(llvm::cast<mlir::LocationAttr>(entry[0]),
                                                llvm::cast<ShardingAttr>(entry[1]),
                                                llvm::cast<mlir::StringAttr>(entry[2]).str());
    value.type = static_cast<ElementType>(llvm::cast<mlir::IntegerAttr>(entry[4]).getInt());
    const ArrayRef<int32_t> numbers = llvm::cast<mlir::DenseI32ArrayAttr>(entry[3]);
    for (size_t i = 0; i < numbers.size(); i += 3) {
      value.causes.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
    }
  }
  return values;
}

}  // namespace apcc
