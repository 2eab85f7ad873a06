// Stretches of a section that the rest of a step sees as one instruction, so that what happens
// inside them needs to be checked and priced only once, however often the section is called.
#ifndef APCC_IR_PLAN_PASSAGES_H_
#define APCC_IR_PLAN_PASSAGES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/plan/rank_program.h"

namespace apcc::plan {

// All of it comes after its first instruction and before its last, which are on one stream. It
// waits for nothing outside, and nothing outside waits for it but through that stream. Whatever the
// slot, the same of its views overlap.
struct Passage {
  absl::Span<const Instruction> instructions;
  std::vector<int> side_streams;
  bool has_collectives = false;
};

// How often a step calls each section.
std::vector<int> CountCalls(const RankProgram& program);

// For each section, its passages in order. One that is called only once has none. A collective for
// which `meets_others` holds is in none.
std::vector<std::vector<Passage>> FindPassages(
    const RankProgram& program, absl::FunctionRef<bool(const Collective&)> meets_others);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PASSAGES_H_
