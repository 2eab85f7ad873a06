// A stage's sections, and the order in which a step calls them.
#ifndef APCC_PASSES_SUPPORT_CALLS_H_
#define APCC_PASSES_SUPPORT_CALLS_H_

#include <vector>

#include "ir/dialect/ops.h"

namespace apcc {

struct LoopCall {
  // The `number` of a section, of any stage.
  int number = 0;
  int microbatch = 0;
};

void SetLoopCalls(ProgramOp program, ArrayRef<LoopCall> calls);

// The ops between one marker and the next. A program without a loop is one part, markers and all,
// since nothing has to end where its sections do.
struct ProgramPart {
  // Null for a whole program.
  SectionOp marker;
  SmallVector<Operation*> ops;

  bool IsInLoop() const { return marker && SectionOp(marker).getNumber().has_value(); }
  bool IsTransfer() const { return marker && SectionOp(marker).getKind() == "transfer"; }
};

std::vector<ProgramPart> PartsOf(ProgramOp program);

struct PartCall {
  int part = 0;
  int microbatch = 0;
};

// The stage's calls of the parts that are in the loop.
std::vector<PartCall> LoopCallsOf(ProgramOp program, ArrayRef<ProgramPart> parts);

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_CALLS_H_
