#include "passes/support/calls.h"

namespace apcc {
namespace {

// The two numbers of each LoopCall. All stages share the one list.
constexpr llvm::StringLiteral kCallsAttr = "apcc.calls";

}  // namespace

void SetLoopCalls(ProgramOp program, ArrayRef<LoopCall> calls) {
  std::vector<int32_t> numbers;
  for (const auto& [number, microbatch] : calls)
    numbers.insert(numbers.end(), {number, microbatch});
  program->setDiscardableAttr(kCallsAttr,
                              mlir::DenseI32ArrayAttr::get(program.getContext(), numbers));
}

std::vector<ProgramPart> PartsOf(ProgramOp program) {
  const bool loops = program->hasAttr(kCallsAttr);
  std::vector<ProgramPart> parts;
  for (Operation& op : *program.getBody()) {
    auto marker = loops ? llvm::dyn_cast<SectionOp>(op) : nullptr;
    if (marker || parts.empty()) parts.push_back({marker});
    if (!marker) parts.back().ops.push_back(&op);
  }
  return parts;
}

std::vector<PartCall> LoopCallsOf(ProgramOp program, ArrayRef<ProgramPart> parts) {
  std::vector<int> part_of;
  for (const auto& [index, part] : llvm::enumerate(parts)) {
    if (!part.IsInLoop()) continue;
    const int64_t number = SectionOp(part.marker).getNumber().value_or(0);
    part_of.resize(std::max<size_t>(part_of.size(), number + 1), -1);
    part_of[number] = static_cast<int>(index);
  }
  std::vector<PartCall> calls;
  const auto all = program->getAttrOfType<mlir::DenseI32ArrayAttr>(kCallsAttr);
  const ArrayRef<int32_t> numbers = all ? all.asArrayRef() : ArrayRef<int32_t>();
  for (size_t i = 0; i < numbers.size(); i += 2) {
    if (numbers[i] < std::ssize(part_of) && part_of[numbers[i]] >= 0) {
      calls.push_back({part_of[numbers[i]], numbers[i + 1]});
    }
  }
  return calls;
}

}  // namespace apcc
