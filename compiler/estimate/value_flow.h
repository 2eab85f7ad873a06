// Which instruction makes each value of a step, and which ones read it.
#ifndef APCC_COMPILER_ESTIMATE_VALUE_FLOW_H_
#define APCC_COMPILER_ESTIMATE_VALUE_FLOW_H_

#include <vector>

#include "compiler/estimate/held_values.h"

namespace apcc {

// It points into the program.
struct ValueFlow {
  struct Step {
    const plan::Instruction* instruction = nullptr;
    int section = 0;
    proto::Section::Kind section_kind = proto::Section::FORWARD;
    // In the first call of its section.
    Moment at;
    HeldValues::Use use;
  };
  // Steps are named by their indices, and listed in order.
  struct Value {
    int buffer = 0;
    // It is a tensor of the plan, or comes from start-up.
    bool lasts = false;
    // More than one for the pieces of a concat, an accumulator, and an all-reduce in place.
    std::vector<int> writers;
    // But for those that write it too.
    std::vector<int> readers;
    // The value that takes over its buffer, or -1.
    int next = -1;
  };

  static ValueFlow Of(const plan::Plan& plan, const plan::RankProgram& program);

  // Each section once, in the order of the first calls.
  std::vector<Step> steps;
  std::vector<Value> values;
  // By section.
  std::vector<int> calls;
};

// These fill in `values`, which has an entry for each value of `flow`.
// When each is live.
void FindLifetimes(const ValueFlow& flow, const plan::RankProgram& program,
                   std::vector<HeldValue>& values);
// What each is for, and its name.
void FindKinds(const ValueFlow& flow, const plan::Plan& plan, const plan::RankProgram& program,
               std::vector<HeldValue>& values);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_VALUE_FLOW_H_
