#include <map>
#include <string_view>
#include <tuple>
#include <variant>

#include "absl/status/status_macros.h"
#include "ir/plan/names.h"
#include "ir/plan/verifier_rules.h"

namespace apcc::plan {
namespace {

const Collective& CollectiveOf(const Task& task) {
  return std::get<Collective>(task.instruction->operation);
}

ElementType TypeOfMove(const Task& task, size_t move) {
  const Instruction& instruction = *task.instruction;
  return (instruction.inputs.empty() ? instruction.outputs : instruction.inputs)[move].type;
}

// What two ranks disagree on, or nothing. Each has been seen to move exactly its shards, so equal
// shardings mean equal counts.
std::string_view Disagreement(const Plan& plan, const Task& ours, const Task& theirs) {
  const Collective& a = CollectiveOf(ours);
  const Collective& b = CollectiveOf(theirs);
  if (a.kind != b.kind) return "kind";
  if (a.mesh != b.mesh || a.axes != b.axes) return "group";
  // A group has a communicator for each stream, but all messages share one.
  if (!IsExchange(a.kind) && ours.instruction->stream != theirs.instruction->stream)
    return "stream";
  if (a.reduction != b.reduction) return "reduction";
  if (ours.microbatch != theirs.microbatch) return "micro-batch";
  if (a.moves.size() != b.moves.size()) return "number of tensors";
  const std::vector<Sharding>& shardings = plan.shardings();
  for (size_t i = 0; i < a.moves.size(); ++i) {
    if (a.moves[i].shift != b.moves[i].shift) return "shift";
    if (TypeOfMove(ours, i) != TypeOfMove(theirs, i)) return "type";
    const Sharding& from = shardings[a.moves[i].from];
    const Sharding& their_from = shardings[b.moves[i].from];
    if (ElementCount(from.shape()) != ElementCount(their_from.shape())) return "count";
    if (from != their_from || shardings[a.moves[i].to] != shardings[b.moves[i].to]) return "layout";
  }
  return {};
}

// A transport has no tags: it pairs the collectives of a group, and the messages from one rank to
// another, in the order in which they are issued, whatever their streams.
absl::Status VerifyAgreement(const Plan& plan, const std::vector<Timeline>& timelines,
                             const Timeline& timeline) {
  const RankProgram& program = *timeline.program;
  struct Match {
    const Task* ours = nullptr;
    int theirs = -1;
  };
  // By the partner's class, the group's mesh and axes, and a message's direction.
  std::map<std::tuple<int, int, Axes, bool>, Match> latest;
  for (const Task& task : timeline.tasks) {
    for (const Task::Partner& partner : task.partners) {
      const Timeline& other = timelines[partner.rank_class];
      const Task& theirs = other.tasks[partner.task];
      const std::string_view difference = Disagreement(plan, task, theirs);
      if (!difference.empty()) {
        return Violation("rank ", program.rank, ": ",
                         InstructionWithBuffer(program, *task.instruction), " disagrees on the ",
                         difference, " with rank ", partner.rank, "'s ",
                         InstructionWithBuffer(*other.program, *theirs.instruction));
      }
      const Collective& collective = CollectiveOf(task);
      Match& match = IsExchange(collective.kind)
                         ? latest[{partner.rank_class, -1, {}, partner.receives}]
                         : latest[{partner.rank_class, collective.mesh, collective.axes, false}];
      if (partner.task < match.theirs) {
        return Violation("rank ", program.rank, ": ",
                         InstructionWithBuffer(program, *task.instruction), " comes after ",
                         InstructionWithBuffer(program, *match.ours->instruction), ", but rank ",
                         partner.rank, " has them in the other order");
      }
      match = {&task, partner.task};
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status VerifyCommunication(const Plan& plan, const RankClasses& classes,
                                 std::vector<Timeline>& timelines) {
  ABSL_RETURN_IF_ERROR(FindPartners(classes, timelines));
  for (const Timeline& timeline : timelines) {
    ABSL_RETURN_IF_ERROR(VerifyAgreement(plan, timelines, timeline));
  }
  SerializeCollectives(timelines);
  return Simulate(timelines, [](const RankProgram&, const Task&) { return 0.0; });
}

}  // namespace apcc::plan
