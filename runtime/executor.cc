#include "runtime/executor.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/errors.h"

namespace apcc::runtime {
namespace {

// How soon a failure is noticed. The end of a run is noticed at once.
constexpr absl::Duration kPollInterval = absl::Milliseconds(50);
constexpr size_t kMaxRanksNamed = 8;

absl::Status DoNothing() { return absl::OkStatus(); }

absl::Status OfRank(const absl::Status& status, const Rank& rank) {
  return Within(status, "rank ", rank.program.rank);
}

bool IsCollective(const plan::Instruction* instruction) {
  return instruction != nullptr && std::holds_alternative<plan::Collective>(instruction->operation);
}

// Where a rank that is running is held up, or null. A wait only follows from where another stream
// is. A collective says more than a kernel, whose end a GPU does not report at once.
const plan::Instruction* CurrentInstruction(const Rank& rank, const CommandList& list) {
  const plan::Instruction* current = nullptr;
  int64_t earliest = 0;
  for (int stream = 0; stream < rank.program.streams; ++stream) {
    const int64_t next = rank.backend->Poll(stream).next;
    if (next == std::ssize(list.commands())) continue;
    const plan::Instruction* instruction = list.commands()[next].instruction;
    if (std::holds_alternative<plan::Wait>(instruction->operation)) continue;
    if (current == nullptr ||
        std::pair(!IsCollective(instruction), next) < std::pair(!IsCollective(current), earliest)) {
      current = instruction;
      earliest = next;
    }
  }
  return current;
}

const plan::Instruction* FirstNamedInstruction(const CommandList& list) {
  for (const Command& command : list.commands()) {
    if (command.task != nullptr && !command.instruction->name.empty()) return command.instruction;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::vector<Rank> ranks,
                                                           LoadPreparer prepare_load,
                                                           absl::Duration timeout, Monitor* monitor,
                                                           Evaluations evaluations) {
  if (timeout <= absl::ZeroDuration()) {
    return Invalid("the timeout must be positive");
  }
  auto executor = absl::WrapUnique(new Executor(std::move(ranks), timeout, monitor));
  if (absl::Status status = executor->Prepare(prepare_load, evaluations); !status.ok()) {
    executor->ReportFailure(status);
    return status;
  }
  ABSL_RETURN_IF_ERROR(executor->Run(executor->startup_, DoNothing));
  executor->startup_.clear();
  return executor;
}

Executor::~Executor() {
  Report({"closing its connections"});
  for (const Rank& rank : ranks_) rank.backend->Abort();
  if (monitor_ == nullptr || monitor_->status().ok()) return;
  // Closing in good order would wait for ranks that are gone.
  for (const Rank& rank : ranks_) rank.transport->Abort();
}

absl::Status Executor::Prepare(LoadPreparer prepare_load, Evaluations evaluations) {
  Report({.activity = "preparing its kernels", .is_timed = false});
  for (const Rank& rank : ranks_) {
    ABSL_ASSIGN_OR_RETURN(startup_.emplace_back(), CommandList::ForStartUp(rank, prepare_load));
    ABSL_ASSIGN_OR_RETURN(step_.emplace_back(), CommandList::ForStep(rank, prepare_load));
  }
  for (size_t i = 0; i < evaluations.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(evaluation_.emplace_back(),
                          CommandList::ForCalls(ranks_[i], evaluations[i], prepare_load));
  }
  for (const Rank& rank : ranks_) {
    ABSL_RETURN_IF_ERROR(OfRank(rank.backend->FinishPreparing(), rank));
  }
  return absl::OkStatus();
}

absl::Status Executor::Step() { return Step(DoNothing); }

absl::Status Executor::Step(absl::FunctionRef<absl::Status()> meanwhile) {
  is_evaluating_ = false;
  return RunIfUsable(step_, meanwhile);
}

absl::Status Executor::Evaluate() {
  is_evaluating_ = true;
  return RunIfUsable(evaluation_, DoNothing);
}

absl::Status Executor::RunIfUsable(Lists lists, absl::FunctionRef<absl::Status()> meanwhile) {
  ABSL_RETURN_IF_ERROR(CheckUsable());
  if (monitor_ != nullptr) ABSL_RETURN_IF_ERROR(monitor_->status());
  failure_ = Run(lists, meanwhile);
  return failure_;
}

absl::Status Executor::CheckUsable() const {
  if (failure_.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("an earlier step failed: ", failure_.message()));
}

absl::StatusOr<StepTimes> Executor::ReadStepTimes() const {
  ABSL_RETURN_IF_ERROR(CheckUsable());
  if (launches_.empty()) return absl::FailedPreconditionError("no step has been traced");
  StepTimes times;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(times.emplace_back(), ranks_[i].backend->ReadTimes());
    const double delay = std::chrono::duration<double>(launches_[i] - launches_[0]).count();
    for (TaskTime& time : times.back()) time = {time.start + delay, time.finish + delay};
  }
  return times;
}

absl::Status Executor::Launch(Lists lists) {
  const bool is_timed = !is_evaluating_ && std::exchange(times_next_step_, false);
  for (size_t i = 0; i < ranks_.size() && is_timed; ++i) {
    ABSL_RETURN_IF_ERROR(OfRank(ranks_[i].backend->TimeNextLaunch(lists[i].commands()), ranks_[i]));
  }
  if (is_timed) launches_.resize(ranks_.size());
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (is_timed) launches_[i] = std::chrono::steady_clock::now();
    ranks_[i].backend->Launch(lists[i].commands(), /*repeat=*/step_number_.has_value());
  }
  return absl::OkStatus();
}

absl::Status Executor::Run(Lists lists, absl::FunctionRef<absl::Status()> meanwhile) {
  absl::Status status = Launch(lists);
  if (monitor_ != nullptr) ReportRunningAt(FirstNamedInstruction(lists[0]), /*waits=*/false);
  if (status.ok()) status = meanwhile();
  if (status.ok()) status = Watch(lists);
  if (status.ok()) {
    if (!is_evaluating_) step_number_ = step_number_.value_or(-1) + 1;
    if (monitor_ != nullptr) Report({"before step", step_number_, FirstNamedInstruction(step_[0])});
    return status;
  }
  const Explainer& explain = is_evaluating_ ? explain_evaluation_ : explain_step_;
  if (explain) status = explain(status);
  // First, since aborting may hang, and makes other ranks fail too.
  ReportFailure(status);
  for (const Rank& rank : ranks_) {
    rank.backend->Abort();
    rank.transport->Abort();
  }
  // Ranks use each other's memory, so none may go before all have stopped.
  for (const Rank& rank : ranks_) {
    while (!rank.backend->Join(kPollInterval)) {
    }
  }
  return status;
}

absl::Status Executor::Watch(Lists lists) {
  const absl::Duration interval = std::min(kPollInterval, timeout_);
  // Counted in intervals and not by the clock, so that suspending the process is no stall.
  absl::Duration stalled;
  int64_t last_progress = -1;
  for (const Rank& rank : ranks_) {
    while (!rank.backend->Join(interval)) {
      ABSL_ASSIGN_OR_RETURN(const int64_t progress, Progress(lists));
      const bool has_advanced = std::exchange(last_progress, progress) != progress;
      if (monitor_ == nullptr) {
        stalled = has_advanced ? absl::ZeroDuration() : stalled + interval;
        if (stalled >= timeout_) return StallError(lists);
        continue;
      }
      ABSL_RETURN_IF_ERROR(monitor_->status());
      if (!has_advanced) continue;
      const plan::Instruction* current = CurrentInstruction(ranks_[0], lists[0]);
      ReportRunningAt(current, /*waits=*/IsCollective(current));
    }
  }
  return Progress(lists).status();
}

absl::StatusOr<int64_t> Executor::Progress(Lists lists) const {
  int64_t progress = 0;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const Rank& rank = ranks_[i];
    for (int stream = 0; stream < rank.program.streams; ++stream) {
      const StreamState state = rank.backend->Poll(stream);
      if (!state.status.ok()) {
        return Locate(state.status, rank.program.rank,
                      *lists[i].commands()[state.next].instruction);
      }
      progress += state.next;
    }
    ABSL_RETURN_IF_ERROR(OfRank(rank.transport->Poll(), rank));
  }
  return progress;
}

absl::Status Executor::StallError(Lists lists) const {
  std::vector<std::string> places;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const int64_t rank = ranks_[i].program.rank;
    if (const plan::Instruction* current = CurrentInstruction(ranks_[i], lists[i])) {
      places.push_back(absl::StrCat("rank ", rank, " is at ", NameInstruction(*current, rank)));
    }
  }
  if (const size_t count = places.size(); count > kMaxRanksNamed) {
    places.resize(kMaxRanksNamed);
    places.push_back(absl::StrCat("and ", count - kMaxRanksNamed, " more"));
  }
  return absl::DeadlineExceededError(
      absl::StrCat("no instruction finished for ", absl::FormatDuration(timeout_), ": ",
                   absl::StrJoin(places, "; "), ". If the work is only slow, raise the timeout"));
}

void Executor::Report(const Place& place) const {
  if (monitor_ != nullptr) monitor_->Report(place);
}

void Executor::ReportRunningAt(const plan::Instruction* instruction, bool waits) const {
  const char* activity = is_evaluating_ ? "in the evaluation before step" : "in step";
  Report({step_number_ ? activity : "in start-up", step_number_, instruction, waits});
}

void Executor::ReportFailure(const absl::Status& status) const {
  if (monitor_ == nullptr) return;
  const char* part = is_evaluating_ ? "the evaluation before step " : "step ";
  const std::string step = step_number_ ? absl::StrCat(part, *step_number_, ": ") : "";
  monitor_->Fail({status.code(), absl::StrCat(step, status.message())});
}

}  // namespace apcc::runtime
