// The evaluation program in a training plan, Plan.evaluation.
//
// As stored, it lives in training's arena. Each of its tensors but the inputs and outputs is the
// training tensor of that name and role, in the same buffer, and has no source of its own. Its
// other buffers lie where training keeps nothing between steps. Its channels are not training's.
#ifndef APCC_IR_PLAN_EVALUATION_H_
#define APCC_IR_PLAN_EVALUATION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

// As it runs between steps of training, without its start-up. Both functions fail with
// InvalidArgument, and say what to do, if the plan has none.
absl::StatusOr<Plan> EvaluationOf(const Plan& training);
// As an inference plan that loads its own tensors, into an arena without room for training's. Its
// job's `loss` names the output that training minimizes.
absl::StatusOr<Plan> EvaluationAlone(const Plan& training);

// For each tensor of `evaluation`, the index of the one that it shares with `training`, if any.
std::vector<std::optional<int>> SharedTensors(const proto::Plan& training,
                                              const proto::Plan& evaluation);

// Adds evaluation's buffers and sections to the same rank's training program, whose schedule stays
// as it is. Returns the calls that evaluate.
std::vector<Call> AppendEvaluation(RankProgram evaluation, RankProgram& training);

// Moves the buffers down, so that no range that none of them uses is left, and returns where the
// last ends. What overlapped still does, and alignments stay.
int64_t CloseGaps(std::vector<proto::Buffer*> buffers);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_EVALUATION_H_
