// Runs the ranks of this process side by side, on any back end and transport.
//
// The only synchronization that it adds to the plan's is a join at the end of start-up and of each
// step. While it waits there, it watches for a failure or a stall, and then aborts every rank.
#ifndef APCC_RUNTIME_EXECUTOR_H_
#define APCC_RUNTIME_EXECUTOR_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "runtime/command_list.h"
#include "runtime/monitor.h"
#include "runtime/rank.h"

namespace apcc::runtime {

// For each rank, an entry for each instruction of each call of its schedule.
using StepTimes = std::vector<std::vector<TaskTime>>;

class Executor {
 public:
  // Adds what the caller knows to a failure, before anyone hears of it. May be empty.
  using Explainer = std::function<absl::Status(const absl::Status&)>;
  // For each rank, the calls of its program's sections that evaluate. Empty for no evaluation.
  using Evaluations = absl::Span<const std::vector<plan::Call>>;

  // Prepares every instruction, and runs start-up. A run fails with DeadlineExceeded once no
  // instruction has finished for `timeout`, which must be positive.
  //
  // The one rank of a process among many has a `monitor`, which must outlast this. It then judges
  // stalls instead, since a rank may wait long for others that do get on.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(std::vector<Rank> ranks,
                                                          LoadPreparer prepare_load,
                                                          absl::Duration timeout,
                                                          Monitor* monitor = nullptr,
                                                          Evaluations evaluations = {});

  ~Executor();

  void ExplainFailuresBy(Explainer of_step, Explainer of_evaluation) {
    explain_step_ = std::move(of_step);
    explain_evaluation_ = std::move(of_evaluation);
  }

  // Allocates nothing unless it fails. Every stream is idle when it returns.
  absl::Status Step();
  // The same, and calls `meanwhile` once the step is under way.
  absl::Status Step(absl::FunctionRef<absl::Status()> meanwhile);
  // As Step, but runs the evaluations given to Create, and counts no step.
  absl::Status Evaluate();
  // Has the next step time its tasks. Other steps pay nothing for this.
  void TimeNextStep() { times_next_step_ = true; }
  // Of the last step that was timed, counted from when its first rank was launched.
  absl::StatusOr<StepTimes> ReadStepTimes() const;
  // For messages, in a run that goes on from a checkpoint.
  void SetStepNumber(int64_t next) { step_number_ = next; }
  // Fails once a step or an evaluation has, since the ranks' memory is then half updated.
  absl::Status CheckUsable() const;

  absl::Span<const Rank> ranks() const { return ranks_; }

 private:
  // A list for each rank.
  using Lists = absl::Span<const CommandList>;

  Executor(std::vector<Rank> ranks, absl::Duration timeout, Monitor* monitor)
      : ranks_(std::move(ranks)), timeout_(timeout), monitor_(monitor) {}

  absl::Status Prepare(LoadPreparer prepare_load, Evaluations evaluations);
  absl::Status RunIfUsable(Lists lists, absl::FunctionRef<absl::Status()> meanwhile);
  absl::Status Run(Lists lists, absl::FunctionRef<absl::Status()> meanwhile);
  absl::Status Launch(Lists lists);
  absl::Status Watch(Lists lists);
  // A number that grows as commands finish, or the first failure.
  absl::StatusOr<int64_t> Progress(Lists lists) const;
  absl::Status StallError(Lists lists) const;

  // These do nothing without a monitor.
  void Report(const Place& place) const;
  void ReportRunningAt(const plan::Instruction* instruction, bool waits) const;
  void ReportFailure(const absl::Status& status) const;

  std::vector<Rank> ranks_;
  // Only until it has run.
  std::vector<CommandList> startup_;
  std::vector<CommandList> step_;
  std::vector<CommandList> evaluation_;
  bool is_evaluating_ = false;
  bool times_next_step_ = false;
  // When each rank's last timed step was launched.
  std::vector<std::chrono::steady_clock::time_point> launches_;
  absl::Duration timeout_;
  Monitor* monitor_;
  Explainer explain_step_;
  Explainer explain_evaluation_;
  // Of the step that is running or comes next. None until start-up has run.
  std::optional<int64_t> step_number_;
  absl::Status failure_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_EXECUTOR_H_
