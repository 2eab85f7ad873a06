// Times the tasks of a step. An instruction or a passage is priced once, however often it runs.
#ifndef APCC_COMPILER_ESTIMATE_TASK_TIMES_H_
#define APCC_COMPILER_ESTIMATE_TASK_TIMES_H_

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "compiler/estimate/contention.h"
#include "compiler/estimate/time_model.h"
#include "ir/plan/timeline.h"

namespace apcc {

class TaskTimes {
 public:
  TaskTimes(const TimeModel& model, const Cluster& cluster, bool with_contention)
      : model_(model), cluster_(cluster), with_contention_(with_contention) {}

  // As SimulateContention, or without it as plan::Simulate.
  absl::Status Simulate(std::vector<plan::Timeline>& timelines);
  // Of a timeline that was simulated: for how long at least one kernel runs, or at least one
  // instruction of any kind.
  double BusySeconds(const plan::Timeline& timeline, bool kernels_only) const;
  // Each run alone, from time 0.
  absl::flat_hash_map<const plan::Passage*, plan::Timeline> TakePassages() && {
    return std::move(alone_);
  }

 private:
  // From start to finish.
  using Spans = std::vector<std::pair<double, double>>;
  // Counted from the passage's start.
  struct PassageTimes {
    Demand demand;
    Spans kernels;
  };

  absl::Status Price(const plan::RankProgram& program, const plan::Passage& passage);
  Demand DemandOf(const plan::RankProgram& program, const plan::Task& task);
  void AddKernelSpans(const plan::Task& task, Spans& spans) const;

  const TimeModel& model_;
  const Cluster& cluster_;
  bool with_contention_;
  absl::flat_hash_map<const plan::Instruction*, Demand> instructions_;
  absl::flat_hash_map<const plan::Passage*, PassageTimes> passages_;
  absl::flat_hash_map<const plan::Passage*, plan::Timeline> alone_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_TASK_TIMES_H_
