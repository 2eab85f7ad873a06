// The instructions that ranks run in start-up or in one step, who meets whom in them, and when.
// The verifier looks for deadlocks with it, and the estimator times a step.
#ifndef APCC_IR_PLAN_TIMELINE_H_
#define APCC_IR_PLAN_TIMELINE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/passages.h"
#include "ir/plan/plan.h"
#include "ir/plan/rank_classes.h"

namespace apcc::plan {

enum class Phase : uint8_t { kStartup, kStep };

// One execution of an instruction, or of a passage.
struct Task {
  // The same operation on `rank`, which is in another class.
  struct Partner {
    int64_t rank = 0;
    int rank_class = 0;
    int task = 0;
    // In an exchange, whether the message goes to the partner. If one comes back too, the partner
    // is listed twice.
    bool receives = false;
  };

  const Instruction* instruction = nullptr;
  int microbatch = 0;
  int slot = 0;
  // Whether the step calls its section more than once.
  bool in_loop = false;
  // If set, `instruction` is the first of this, and tells only the stream.
  const Passage* passage = nullptr;
  // For a wait, the earlier task whose signal it waits for, if there is one.
  std::optional<int> awaited;
  std::vector<Partner> partners;
  // Set by SerializeCollectives: the rank's collective before this one.
  std::optional<int> follows;

  // Set by Simulate. A task starts once its stream is free and all of its partners' are.
  double start = 0;
  double finish = 0;
};

struct Timeline {
  const RankProgram* program = nullptr;
  // In the order of the schedule.
  std::vector<Task> tasks;
  // By section. Tasks point to them.
  std::vector<std::vector<Passage>> passages;
};

// The program of each class's representative.
absl::StatusOr<std::vector<RankProgram>> ClassPrograms(const Plan& plan,
                                                       const RankClasses& classes);

// The program must outlive its timeline. Tasks have no partners yet.
Timeline UnrollOnce(const RankProgram& program, absl::Span<const Instruction> instructions);
// In every call of a section but the first, a passage is one task, where that changes no order.
Timeline UnrollStep(const RankProgram& program, std::vector<std::vector<Passage>> passages);

// A timeline for each program, with a task for each instruction.
std::vector<Timeline> Unroll(absl::Span<const RankProgram> programs, Phase phase);
// The step's timelines with passages. `programs` are those of `classes`.
std::vector<Timeline> Condense(absl::Span<const RankProgram> programs, const RankClasses& classes);

// Pairs the nth use of a channel with the nth on each peer. Fails with FailedPrecondition if a peer
// has none.
absl::Status FindPartners(const RankClasses& classes, std::vector<Timeline>& timelines);

// From now on, no rank takes part in a collective before its last one, on any stream, has finished.
// NCCL launches a GPU's collectives in one order, and does not promise to run two at once.
void SerializeCollectives(std::vector<Timeline>& timelines);

// Runs the streams of all timelines from time 0. No send is buffered. Fails with
// FailedPrecondition on a deadlock, and lists its cycle.
absl::Status Simulate(std::vector<Timeline>& timelines,
                      absl::FunctionRef<double(const RankProgram&, const Task&)> seconds);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_TIMELINE_H_
