#include "commands/step_loop.h"

#include <chrono>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "commands/divergence.h"
#include "commands/json_output.h"
#include "commands/step_log.h"
#include "support/errors.h"

namespace apcc::cli {
namespace {

// Only rank 0 gets the numbers.
absl::StatusOr<StepRecord> TakeStep(const StepLoop& loop, std::optional<int> reported,
                                    bool is_last) {
  const runtime::TensorViews no_inputs;
  const auto batches = [&](int64_t number) -> const runtime::TensorViews& {
    return loop.data != nullptr ? loop.data->Batch(number) : no_inputs;
  };
  StepRecord record{.step = loop.checkpoints.position().step};
  const auto start = std::chrono::steady_clock::now();
  const absl::Status status =
      loop.session.Step(batches, loop.checkpoints.position().batch, is_last);
  if (!status.ok()) return Within(status, "step ", record.step);
  if (reported) {
    ABSL_ASSIGN_OR_RETURN(const runtime::Tensor loss, loop.session.ReadTensorAt(*reported));
    if (!loss.bytes.empty()) record.loss = LoadDouble(loss.type, loss.bytes.data());
  }
  ABSL_ASSIGN_OR_RETURN(record.statistics, runtime::ReadStatistics(loop.plan, loop.session));
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return record;
}

absl::Status EndRun(const StepLoop& loop, int64_t step, const Divergence& divergence) {
  const absl::Status error = absl::AbortedError(
      absl::StrCat("step ", step, ": ", divergence.fact, ", so the run ends and ",
                   loop.checkpoints.DescribeWhatIsKept(), "; ", divergence.advice));
  return loop.job != nullptr ? loop.job->FailAll(error) : error;
}

}  // namespace

absl::Status RunSteps(const StepLoop& loop, int64_t steps) {
  const std::optional<int> reported = ReportedOutput(loop.plan);
  const auto samples = static_cast<double>(TrainedSamples(loop.plan));
  DivergenceWatch watch(loop.plan);
  for (int64_t left = steps; left > 0; --left) {
    const bool is_last = left == 1;
    if (is_last && loop.traces) loop.session.TraceNextStep();
    ABSL_ASSIGN_OR_RETURN(StepRecord record, TakeStep(loop, reported, is_last));
    if (loop.job == nullptr || loop.job->rank() == 0) {
      if (samples > 0) record.samples_per_second = samples / record.seconds;
      ABSL_RETURN_IF_ERROR(loop.json ? loop.console.PrintJson(StepJson(record))
                                     : loop.console.Print(StepRow(record)));
      const std::optional<Divergence> divergence =
          loop.plan.message().has_loss() ? watch.Judge(record, is_last) : std::nullopt;
      if (divergence) return EndRun(loop, record.step, *divergence);
    }
    ABSL_RETURN_IF_ERROR(loop.checkpoints.AfterStep(loop.session, is_last, watch.is_in_doubt()));
    if (is_last) break;
    ABSL_RETURN_IF_ERROR(loop.evaluation.AfterStep(loop.session, record.step, /*is_last=*/false,
                                                   loop.json, loop.console));
  }
  return absl::OkStatus();
}

}  // namespace apcc::cli
