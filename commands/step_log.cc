#include "commands/step_log.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "runtime/checkpoint/plan_state.h"
#include "support/quantity_text.h"

namespace apcc::cli {

std::optional<int> ReportedOutput(const plan::Plan& plan) {
  if (plan.message().has_loss()) return plan.message().loss();
  std::vector<int> scalars;
  for (int i = 0; i < plan.message().tensors_size(); ++i) {
    const proto::Tensor& tensor = plan.message().tensors(i);
    if (tensor.role() != proto::Tensor::OUTPUT || !IsFloat(tensor.type())) continue;
    const Shape shape = plan.shardings()[tensor.sharding()].shape();
    if (tensor.name() == plan.message().job().loss() && ElementCount(shape) == 1) return i;
    if (shape.empty()) scalars.push_back(i);
  }
  return scalars.size() == 1 ? std::optional(scalars.front()) : std::nullopt;
}

int64_t TrainedSamples(const plan::Plan& plan) {
  return plan.message().has_loss() ? checkpoint::BatchSizeOf(plan) : 0;
}

std::string StepHeading(const plan::Plan& plan) {
  std::string line = absl::StrFormat("%6s", "step");
  if (const std::optional<int> reported = ReportedOutput(plan)) {
    absl::StrAppendFormat(&line, "  %12s", plan.message().tensors(*reported).name());
  }
  const auto add = [&](bool is_shown, const char* title) {
    if (is_shown) absl::StrAppendFormat(&line, "  %10s", title);
  };
  const runtime::StepStatistics statistics = runtime::StatisticsOf(plan);
  add(true, "time");
  add(TrainedSamples(plan) > 0, "samples/s");
  add(statistics.grad_norm.has_value(), "grad norm");
  add(statistics.lr.has_value(), "lr");
  add(statistics.loss_scale.has_value(), "loss scale");
  return line + "\n";
}

std::string StepRow(const StepRecord& record) {
  std::string line = absl::StrFormat("%6d", record.step);
  if (record.loss) absl::StrAppendFormat(&line, "  %#12.7g", *record.loss);
  absl::StrAppendFormat(&line, "  %10s", FormatSeconds(record.seconds));
  const runtime::StepStatistics& statistics = record.statistics;
  if (record.samples_per_second) {
    absl::StrAppendFormat(&line, "  %10.1f", *record.samples_per_second);
  }
  if (statistics.grad_norm) absl::StrAppendFormat(&line, "  %#10.4g", *statistics.grad_norm);
  if (statistics.lr) absl::StrAppendFormat(&line, "  %10.3e", *statistics.lr);
  if (statistics.loss_scale) absl::StrAppendFormat(&line, "  %10g", *statistics.loss_scale);
  return line + (statistics.skipped.value_or(false) ? "  skipped\n" : "\n");
}

}  // namespace apcc::cli
