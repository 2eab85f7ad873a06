// A step's collectives one by one, and how large their messages are.
//
//   ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
//   const Communication communication = ExplainCommunication(plan, step);
#ifndef APCC_COMPILER_ESTIMATE_COMMUNICATION_H_
#define APCC_COMPILER_ESTIMATE_COMMUNICATION_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/estimate/held_values.h"
#include "compiler/estimate/step_trace.h"

namespace apcc {

// One instruction, on one rank.
struct CollectiveCost {
  struct Value {
    // As ValueNames::Of gives it.
    std::string name;
    std::string module;
    int64_t bytes = 0;
  };

  int stage = 0;
  int64_t rank = 0;
  proto::CollectiveKind kind = proto::ALL_REDUCE;
  StepPart part = StepPart::kForward;
  // The group: its axes, and its ranks. For an exchange, those that the rank meets, and itself.
  std::vector<std::string> axes;
  int64_t ranks = 0;
  // Several in a bucket. The largest first.
  std::vector<Value> values;
  // One call's message, which is the sum of `values`: the larger of the rank's input and output,
  // or in an exchange, of what it sends to other ranks and what it receives from them.
  int64_t bytes = 0;

  // Calls in a step, and the sums over them.
  int64_t count = 0;
  int64_t bytes_received = 0;
  double seconds = 0;
  // The part of that in which the rank computes nothing.
  double exposed_seconds = 0;
};

// The calls whose message has from `least_bytes` to `most_bytes`, both included.
struct MessageBin {
  int64_t least_bytes = 0;
  int64_t most_bytes = 0;
  int64_t count = 0;
  std::map<proto::CollectiveKind, int64_t> count_by_kind;
  int64_t bytes = 0;
  double exposed_seconds = 0;
};

// Of one rank in each stage: the first of those that receive most.
struct Communication {
  // By stage, then in the order in which they first run.
  std::vector<CollectiveCost> collectives;
  // A bin for each power of two that has any message, ascending.
  std::vector<MessageBin> histogram;
};

Communication ExplainCommunication(const plan::Plan& plan, const StepTrace& step);

// Like collectives of repeated layers, as one: `values` has a name such as "h.{0..11}.mlp.weight",
// and the figures of a step are summed, over stages too.
struct CollectiveFamily {
  CollectiveCost sum;
  int last_stage = 0;
};
// The most exposed first.
std::vector<CollectiveFamily> FoldCollectives(const std::vector<CollectiveCost>& collectives);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_COMMUNICATION_H_
