#include "runtime/step_traces.h"

#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"

namespace apcc::runtime {
namespace {

// Of a larger job, rank 0 could not hold every rank's program and events.
constexpr int64_t kRanksAlwaysTraced = 64;

bool IsTraced(const plan::Plan& plan, int64_t rank) {
  if (rank < kRanksAlwaysTraced) return true;
  for (int64_t earlier = rank; earlier-- > 0;) {
    if (plan.StageOf(earlier) == plan.StageOf(rank)) return false;
  }
  return true;
}

// `times` has an entry for each instruction of each call, waits included.
absl::StatusOr<plan::RankTrace> TraceOf(const plan::Plan& plan, int64_t rank,
                                        absl::Span<const TaskTime> times) {
  ABSL_ASSIGN_OR_RETURN(plan::RankProgram specialized, plan.Specialize(rank));
  plan::RankTrace trace{std::make_shared<const plan::RankProgram>(std::move(specialized))};
  const plan::RankProgram& program = *trace.program;
  for (int call = 0; call < std::ssize(program.schedule); ++call) {
    const auto& instructions = program.sections[program.schedule[call].section].instructions;
    if (times.size() < instructions.size()) {
      return absl::InternalError("the ranks did not all collect traces at the same point");
    }
    for (int i = 0; i < std::ssize(instructions); ++i) {
      if (std::holds_alternative<plan::Wait>(instructions[i].operation)) continue;
      trace.events.push_back({call, i, times[i].start, times[i].finish});
    }
    times.remove_prefix(instructions.size());
  }
  return trace;
}

// Rank 0 gets each rank's times, and none of a rank that is not traced.
absl::StatusOr<StepTimes> GatherTimes(const plan::Plan& plan, const launch::Job& job,
                                      absl::Span<const TaskTime> own) {
  job.ReportProgress("collecting traces");
  if (!IsTraced(plan, job.rank())) own = {};
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<std::string> packed,
      job.peers.Gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(TaskTime)}));
  StepTimes times;
  for (const std::string& bytes : packed) {
    std::vector<TaskTime>& of_rank = times.emplace_back(bytes.size() / sizeof(TaskTime));
    if (!of_rank.empty())
      std::memcpy(of_rank.data(), bytes.data(), of_rank.size() * sizeof(TaskTime));
  }
  return times;
}

}  // namespace

absl::StatusOr<std::vector<plan::RankTrace>> CollectTraces(const plan::Plan& plan,
                                                           const Executor& executor,
                                                           const launch::Job* job) {
  ABSL_ASSIGN_OR_RETURN(StepTimes times, executor.ReadStepTimes());
  if (job != nullptr) {
    ABSL_ASSIGN_OR_RETURN(times, GatherTimes(plan, *job, times.front()));
  }
  std::vector<plan::RankTrace> traces;
  for (int64_t rank = 0; rank < std::ssize(times); ++rank) {
    if (!IsTraced(plan, rank)) continue;
    ABSL_ASSIGN_OR_RETURN(traces.emplace_back(), TraceOf(plan, rank, times[rank]));
  }
  return traces;
}

}  // namespace apcc::runtime
