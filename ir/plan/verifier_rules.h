// The parts of the verifier, each of which relies on those above it. Private to //ir/plan:verifier.
#ifndef APCC_IR_PLAN_VERIFIER_RULES_H_
#define APCC_IR_PLAN_VERIFIER_RULES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/block_totals.h"
#include "ir/plan/plan.h"
#include "ir/plan/timeline.h"

namespace apcc::plan {

// Buffers lie in the arena, and tensors have theirs.
absl::Status VerifyBuffers(const Plan& plan, const RankProgram& program);
// The views are what the instruction's kind demands. The message does not say where.
absl::Status VerifyInstruction(const Plan& plan, const RankProgram& program,
                               const Instruction& instruction, BlockTotals& totals);
// The part of that for a fused instruction's expression and index space.
absl::Status VerifyFused(const RankProgram& program, const Instruction& instruction,
                         const Fused& fused);
// One rank's accesses to its arena are ordered, and find what they expect there.
absl::Status VerifyMemory(const Plan& plan, const Timeline& timeline, Phase phase);
// Ranks agree on their collectives, and none deadlocks.
absl::Status VerifyCommunication(const Plan& plan, const RankClasses& classes,
                                 std::vector<Timeline>& timelines);
// An evaluation program that passes all of the above can run between training's steps.
absl::Status VerifySharing(const Plan& training, const Plan& evaluation);

template <typename... Parts>
absl::Status Violation(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

inline int64_t ShardElements(const Sharding& sharding, int64_t rank) {
  return ElementCount(sharding.LocalShape(sharding.mesh.CoordinatesOf(rank)));
}

// Whether the tensor is loaded at start-up and kept from step to step.
inline bool IsLasting(const proto::Tensor& tensor) {
  return tensor.role() != proto::Tensor::INPUT && tensor.role() != proto::Tensor::OUTPUT;
}

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_VERIFIER_RULES_H_
