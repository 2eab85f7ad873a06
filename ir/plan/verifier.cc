#include "ir/plan/verifier.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "ir/plan/evaluation.h"
#include "ir/plan/names.h"
#include "ir/plan/verifier_rules.h"

namespace apcc::plan {
namespace {

constexpr size_t kCallsPerThread = 10'000;
constexpr size_t kMostThreads = 8;

absl::Status VerifyInstructions(const Plan& plan, const RankProgram& program) {
  absl::flat_hash_set<int> channels;
  BlockTotals totals(program.rank);
  auto verify = [&](const Instruction& instruction, Phase phase) {
    if (phase == Phase::kStep && std::holds_alternative<Load>(instruction.operation)) {
      return Violation("only start-up may load");
    }
    const auto* collective = std::get_if<Collective>(&instruction.operation);
    if (collective != nullptr && !channels.insert(collective->channel).second) {
      return Violation("an earlier instruction has its channel ", collective->channel);
    }
    return VerifyInstruction(plan, program, instruction, totals);
  };
  auto verify_all = [&](const std::vector<Instruction>& instructions, Phase phase) {
    for (const Instruction& instruction : instructions) {
      const absl::Status status = verify(instruction, phase);
      if (!status.ok()) {
        return Violation(InstructionName(program, instruction), ": ", status.message());
      }
    }
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(verify_all(program.startup, Phase::kStartup));
  for (const Section& section : program.sections) {
    ABSL_RETURN_IF_ERROR(verify_all(section.instructions, Phase::kStep));
  }
  return absl::OkStatus();
}

absl::Status OnRank(const RankProgram& program, const absl::Status& status) {
  return status.ok() ? status : Violation("rank ", program.rank, ": ", status.message());
}

absl::Status VerifyPhase(const Plan& plan, const RankClasses& classes, Phase phase,
                         std::vector<Timeline> timelines) {
  for (const Timeline& timeline : timelines) {
    ABSL_RETURN_IF_ERROR(OnRank(*timeline.program, VerifyMemory(plan, timeline, phase)));
  }
  return VerifyCommunication(plan, classes, timelines);
}

// Whether two ranks touch the same memory in a step, whoever their peers are.
bool HaveSameAccesses(const Plan& plan, const RankProgram& a, const RankProgram& b) {
  if (a.stage != b.stage) return false;
  auto have_same_shard = [&](const Buffer& buffer) {
    if (!buffer.tensor) return true;
    const Sharding& layout = plan.shardings()[plan.message().tensors(*buffer.tensor).sharding()];
    return ShardElements(layout, a.rank) == ShardElements(layout, b.rank);
  };
  auto are_same = [](const Instruction& x, const Instruction& y) {
    const auto* collective = std::get_if<Collective>(&x.operation);
    return x.inputs == y.inputs && x.outputs == y.outputs &&
           (collective == nullptr || collective->kind != proto::BROADCAST);
  };
  return std::ranges::all_of(a.buffers, have_same_shard) &&
         std::ranges::equal(a.sections, b.sections, [&](const Section& x, const Section& y) {
           return std::ranges::equal(x.instructions, y.instructions, are_same);
         });
}

// Only a task for each instruction can name the one at fault, so a failure is checked again.
absl::Status VerifyStepMemory(const Plan& plan, const RankProgram& program) {
  const Timeline condensed =
      UnrollStep(program, FindPassages(program, [](const Collective&) { return false; }));
  if (VerifyMemory(plan, condensed, Phase::kStep).ok()) return absl::OkStatus();
  return OnRank(program, VerifyMemory(plan, UnrollStep(program, {}), Phase::kStep));
}

// Long schedules are most of the verifier's work, and are shared among threads.
absl::Status VerifyStepMemories(const Plan& plan, absl::Span<const RankProgram> programs) {
  std::vector<const RankProgram*> distinct;
  size_t calls = 0;
  for (const RankProgram& program : programs) {
    auto is_same = [&](const RankProgram* other) {
      return HaveSameAccesses(plan, *other, program);
    };
    if (std::ranges::any_of(distinct, is_same)) continue;
    distinct.push_back(&program);
    calls += program.schedule.size();
  }
  std::vector<absl::Status> results(distinct.size());
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t i = next++; i < distinct.size(); i = next++) {
      results[i] = VerifyStepMemory(plan, *distinct[i]);
    }
  };
  const auto threads = std::min<size_t>(
      {calls / kCallsPerThread, std::thread::hardware_concurrency(), kMostThreads});
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.emplace_back(work);
  work();
  helpers.clear();
  for (const absl::Status& result : results) ABSL_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

// `programs` are those of finer classes than the step's.
absl::Status VerifyStep(const Plan& plan, std::vector<RankProgram> programs) {
  const RankClasses classes = RankClasses::OfStep(plan);
  std::erase_if(programs, [&](const RankProgram& program) {
    return classes.representatives[classes.class_of_rank[program.rank]] != program.rank;
  });
  ABSL_RETURN_IF_ERROR(VerifyStepMemories(plan, programs));
  std::vector<Timeline> timelines = Condense(programs, classes);
  if (VerifyCommunication(plan, classes, timelines).ok()) return absl::OkStatus();
  timelines = Unroll(programs, Phase::kStep);
  return VerifyCommunication(plan, classes, timelines);
}

absl::Status VerifyProgram(const Plan& plan, const VerifyOptions& options) {
  const RankClasses classes =
      options.every_rank ? RankClasses::EveryRank(plan) : RankClasses::Of(plan);
  ABSL_ASSIGN_OR_RETURN(std::vector<RankProgram> programs, ClassPrograms(plan, classes));
  for (const RankProgram& program : programs) {
    ABSL_RETURN_IF_ERROR(OnRank(program, VerifyBuffers(plan, program)));
    ABSL_RETURN_IF_ERROR(OnRank(program, VerifyInstructions(plan, program)));
  }
  ABSL_RETURN_IF_ERROR(
      VerifyPhase(plan, classes, Phase::kStartup, Unroll(programs, Phase::kStartup)));
  if (!options.every_rank) return VerifyStep(plan, std::move(programs));
  return VerifyPhase(plan, classes, Phase::kStep, Unroll(programs, Phase::kStep));
}

absl::Status VerifyEvaluation(const Plan& training, const VerifyOptions& options) {
  const absl::StatusOr<Plan> evaluation = EvaluationOf(training);
  if (!evaluation.ok()) return Violation(evaluation.status().message());
  absl::Status status = VerifySharing(training, *evaluation);
  if (status.ok()) status = VerifyProgram(*evaluation, options);
  return status.ok() ? status : Violation("the evaluation program: ", status.message());
}

}  // namespace

absl::Status Verify(const Plan& plan, const VerifyOptions& options) {
  ABSL_RETURN_IF_ERROR(VerifyProgram(plan, options));
  return plan.message().has_evaluation() ? VerifyEvaluation(plan, options) : absl::OkStatus();
}

}  // namespace apcc::plan
