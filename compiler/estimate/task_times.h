// Times the tasks of a step. An instruction or a passage is priced once, however often it runs.
#ifndef APCC_COMPILER_ESTIMATE_TASK_TIMES_H_
#define APCC_COMPILER_ESTIMATE_TASK_TIMES_H_

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "compiler/estimate/time_model.h"
#include "ir/plan/timeline.h"

namespace apcc {

class TaskTimes {
 public:
  explicit TaskTimes(const TimeModel& model) : model_(model) {}

  // As plan::Simulate.
  absl::Status Simulate(std::vector<plan::Timeline>& timelines);
  // Of a timeline that was simulated: for how long at least one kernel runs, or at least one
  // instruction of any kind.
  double BusySeconds(const plan::Timeline& timeline, bool kernels_only) const;
  // Each run alone, from time 0.
  absl::flat_hash_map<const plan::Passage*, plan::Timeline> TakePassages() && {
    return std::move(alone_);
  }

 private:
  // From start to finish. They ascend, and no two touch.
  using Spans = std::vector<std::pair<double, double>>;
  // Counted from the passage's start.
  struct PassageTimes {
    double seconds = 0;
    Spans kernels;
    Spans all;
  };

  absl::Status Price(const plan::RankProgram& program, const plan::Passage& passage);
  Spans BusySpans(const plan::Timeline& timeline, bool kernels_only) const;

  const TimeModel& model_;
  absl::flat_hash_map<const plan::Instruction*, double> instructions_;
  absl::flat_hash_map<const plan::Passage*, PassageTimes> passages_;
  absl::flat_hash_map<const plan::Passage*, plan::Timeline> alone_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_TASK_TIMES_H_
