#include "runtime/cuda/backend/timer.h"

#include "absl/status/status_macros.h"

namespace apcc::cuda {
namespace {

absl::StatusOr<double> SecondsBetween(const Event& earlier, const Event& later) {
  float milliseconds = 0;
  APCC_CU(cuEventElapsedTime, &milliseconds, earlier.get(), later.get());
  return milliseconds * 1e-3;
}

}  // namespace

absl::StatusOr<Timer> Timer::Create(absl::Span<const runtime::Command> commands) {
  Timer timer;
  ABSL_ASSIGN_OR_RETURN(timer.origin_, CreateEvent(/*keeps_time=*/true));
  for (const runtime::Command& command : commands) {
    Marks& marks = timer.marks_.emplace_back();
    if (command.task == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(marks.start, CreateEvent(/*keeps_time=*/true));
    ABSL_ASSIGN_OR_RETURN(marks.finish, CreateEvent(/*keeps_time=*/true));
  }
  return timer;
}

absl::Status Timer::MarkOrigin(CUstream stream) const {
  return APCC_CU_STATUS(cuEventRecord, origin_.get(), stream);
}

absl::Status Timer::MarkStart(int64_t command, CUstream stream) const {
  return APCC_CU_STATUS(cuEventRecord, marks_[command].start.get(), stream);
}

absl::Status Timer::MarkFinish(int64_t command, CUstream stream) const {
  return APCC_CU_STATUS(cuEventRecord, marks_[command].finish.get(), stream);
}

absl::StatusOr<std::vector<runtime::TaskTime>> Timer::Read() const {
  std::vector<runtime::TaskTime> times;
  times.reserve(marks_.size());
  for (const Marks& marks : marks_) {
    runtime::TaskTime& time = times.emplace_back();
    if (marks.start == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(time.start, SecondsBetween(origin_, marks.start));
    ABSL_ASSIGN_OR_RETURN(time.finish, SecondsBetween(origin_, marks.finish));
  }
  return times;
}

}  // namespace apcc::cuda
