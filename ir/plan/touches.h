// What instructions read and write, as the verifier follows it. Private to //ir/plan:verifier.
#ifndef APCC_IR_PLAN_TOUCHES_H_
#define APCC_IR_PLAN_TOUCHES_H_

#include <vector>

#include "ir/plan/footprint.h"
#include "ir/plan/passages.h"

namespace apcc::plan {

struct Touch {
  int buffer = 0;
  Footprint footprint;
  bool writes = false;
};

// Its reads, and then its writes.
std::vector<Touch> TouchesOf(const RankProgram& program, const Instruction& instruction);
// Those of its instructions in order, but for what the outside cannot notice: a read of what the
// passage has written, and a write that it overwrites.
std::vector<Touch> TouchesOf(const RankProgram& program, const Passage& passage);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_TOUCHES_H_
