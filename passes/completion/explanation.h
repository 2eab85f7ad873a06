// Why each value has its layout. Completion leaves this on the program, for the plan to keep.
#ifndef APCC_PASSES_COMPLETION_EXPLANATION_H_
#define APCC_PASSES_COMPLETION_EXPLANATION_H_

#include <string>
#include <vector>

#include "ir/dialect/ops.h"
#include "passes/completion/causes.h"

namespace apcc {

// As ValueLayout in proto/plan.proto. Causes refer to places in the list.
struct ExplainedValue {
  mlir::Location location;
  ShardingAttr layout;
  std::string annotation;
  std::vector<completion::Cause> causes;
  ElementType type = proto::F32;
};

void AttachExplanation(ProgramOp program, ArrayRef<ExplainedValue> values);
// Removes it from the program.
std::vector<ExplainedValue> TakeExplanation(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_COMPLETION_EXPLANATION_H_
