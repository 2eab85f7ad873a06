// Proves that a plan can run: every kernel stays within its memory, no two streams race, nothing
// is read before it is written or after it is overwritten, no micro-batch reads another's values,
// ranks agree on what they exchange, and nothing deadlocks when sends do not buffer and each rank's
// collectives run one at a time. It shares no logic with the compiler's passes.
#ifndef APCC_IR_PLAN_VERIFIER_H_
#define APCC_IR_PLAN_VERIFIER_H_

#include "absl/status/status.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

struct VerifyOptions {
  // Visits every instruction of every call on every rank. By default, one rank stands for each
  // class of ir/plan/rank_classes.h, and one task for each passage of ir/plan/passages.h.
  bool every_rank = false;
};

// Fails with FailedPrecondition, naming the rank, the instruction and the buffer.
absl::Status Verify(const Plan& plan, const VerifyOptions& options = {});

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_VERIFIER_H_
