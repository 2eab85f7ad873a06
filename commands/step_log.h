// What `apcc run` says about each step.
#ifndef APCC_COMMANDS_STEP_LOG_H_
#define APCC_COMMANDS_STEP_LOG_H_

#include <cstdint>
#include <optional>
#include <string>

#include "ir/plan/plan.h"
#include "runtime/step_statistics.h"

namespace apcc::cli {

struct StepRecord {
  int64_t step = 0;
  std::optional<double> loss;
  double seconds = 0;
  runtime::StepStatistics statistics;
  // Of a training plan whose inputs have rows.
  std::optional<double> samples_per_second;
};

// The loss, in Plan.tensors. An inference plan reports what would be its loss.
std::optional<int> ReportedOutput(const plan::Plan& plan);
// The rows that one step trains on, or 0.
int64_t TrainedSamples(const plan::Plan& plan);

// Lines of a table.
std::string StepHeading(const plan::Plan& plan);
std::string StepRow(const StepRecord& record);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_STEP_LOG_H_
