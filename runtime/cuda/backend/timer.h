// Times the tasks of a list of commands, by an event before and after each.
#ifndef APCC_RUNTIME_CUDA_BACKEND_TIMER_H_
#define APCC_RUNTIME_CUDA_BACKEND_TIMER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/backend.h"
#include "runtime/cuda/resources.h"

namespace apcc::cuda {

class Timer {
 public:
  static absl::StatusOr<Timer> Create(absl::Span<const runtime::Command> commands);

  // These enqueue an event. Times count from the origin, which must precede every task.
  absl::Status MarkOrigin(CUstream stream) const;
  absl::Status MarkStart(int64_t command, CUstream stream) const;
  absl::Status MarkFinish(int64_t command, CUstream stream) const;

  // Once all have fired.
  absl::StatusOr<std::vector<runtime::TaskTime>> Read() const;

 private:
  struct Marks {
    Event start;
    Event finish;
  };

  Timer() = default;

  Event origin_;
  // By index in the list. Null for a command without a task.
  std::vector<Marks> marks_;
};

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_BACKEND_TIMER_H_
