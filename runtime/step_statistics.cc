#include "runtime/step_statistics.h"

#include <cmath>
#include <string_view>

#include "absl/status/status_macros.h"
#include "ir/plan/training_names.h"

namespace apcc::runtime {
namespace {

// Until all are in, `grad_norm` is the sum of squares.
void Enter(std::string_view name, double value, StepStatistics& statistics) {
  if (name.starts_with(plan::kSquaresPrefix)) {
    statistics.grad_norm = statistics.grad_norm.value_or(0) + value;
  } else if (name == plan::kLrStatistic) {
    statistics.lr = value;
  } else if (name == plan::kLossScaleStatistic) {
    statistics.loss_scale = value;
  } else if (name == plan::kSkippedStatistic) {
    statistics.skipped = value != 0;
  }
}

}  // namespace

StepStatistics StatisticsOf(const plan::Plan& plan) {
  StepStatistics statistics;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (tensor.statistic()) Enter(tensor.name(), 0, statistics);
  }
  return statistics;
}

absl::StatusOr<StepStatistics> ReadStatistics(const plan::Plan& plan, const Session& session) {
  StepStatistics statistics;
  const auto& tensors = plan.message().tensors();
  for (int i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].statistic()) continue;
    ABSL_ASSIGN_OR_RETURN(const Tensor value, session.ReadTensorAt(i));
    if (value.bytes.empty()) continue;
    Enter(tensors[i].name(), LoadDouble(value.type, value.bytes.data()), statistics);
  }
  if (statistics.grad_norm) statistics.grad_norm = std::sqrt(*statistics.grad_norm);
  return statistics;
}

}  // namespace apcc::runtime
