#include "commands/evaluating.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "commands/data_flags.h"
#include "commands/files.h"
#include "commands/json_output.h"
#include "ir/plan/evaluation.h"
#include "runtime/checksum.h"
#include "support/errors.h"

namespace apcc::cli {

absl::StatusOr<plan::Plan> EvaluationProgram(const plan::Plan& plan, const std::string& path) {
  if (!plan.message().has_loss()) return plan;
  absl::StatusOr<plan::Plan> alone = plan::EvaluationAlone(plan);
  return alone.ok() ? alone : Within(alone.status(), path);
}

FlagGroup Evaluating::Declare() {
  return {"EVALUATION",
          {SwitchFlag({"--eval", "", "Do not train: run the forward pass on --data, dropout off"},
                      only_evaluates_),
           PathsFlag({"--eval-data", "PATH",
                      "As --data, for a mean loss to report during training; repeatable"},
                     paths_),
           IntegerFlag({"--eval-every", "N",
                        "Report it whenever the steps reach a multiple of N. Default: after the "
                        "last step"},
                       every_, 1),
           IntegerFlag({"--eval-steps", "K", "Take only its first K batches. Default: all"}, steps_,
                       1)}};
}

absl::StatusOr<plan::Plan> Evaluating::Choose(const plan::Plan& plan, const std::string& path,
                                              bool saves_checkpoints) const {
  if (only_evaluates_ && (!paths_.empty() || every_ || steps_)) {
    return Invalid(
        "--eval takes --data and --steps; --eval-data, --eval-every and --eval-steps are for a run "
        "that trains");
  }
  if (only_evaluates_ && saves_checkpoints) {
    return Invalid("--eval changes no state, so --save has nothing to save");
  }
  if (paths_.empty() && (every_ || steps_)) {
    return Invalid(every_ ? "--eval-every" : "--eval-steps", " needs --eval-data PATH");
  }
  if (!only_evaluates_ || !plan.message().has_loss()) return plan;
  ABSL_ASSIGN_OR_RETURN(plan::Plan alone, EvaluationProgram(plan, path));
  // Its buffers have moved.
  ABSL_RETURN_IF_ERROR(VerifyPlan(alone, path));
  return alone;
}

absl::Status Evaluating::Open(const plan::Plan& plan, runtime::SessionOptions& options) {
  job_ = options.job;
  if (!paths_.empty()) {
    const absl::StatusOr<plan::Plan> evaluation = plan::EvaluationOf(plan);
    if (!evaluation.ok()) return Within(evaluation.status(), "--eval-data");
    ABSL_ASSIGN_OR_RETURN(data_, OpenBatches(paths_, /*shuffle=*/false, *evaluation, options));
    batches_ = std::min(data_->CountBatches(), steps_.value_or(data_->CountBatches()));
    loss_name_ = plan.message().tensors(plan.message().loss()).name();
    options.evaluates = true;
    options.explain_evaluation_failure = [this](const absl::Status& failure) {
      return data_->Explain(failure, batch_);
    };
  }
  if (job_ == nullptr) return absl::OkStatus();
  return job_->Agree(
      {{"--eval-data", data_ ? data_->DescribeBatches() : "none"},
       {"--eval-data", "the checksum " + runtime::Checksum(data_ ? data_->Sample() : "")},
       {"--eval-every", every_ ? absl::StrCat(*every_) : "none"},
       {"--eval-steps", absl::StrCat(batches_)}});
}

std::vector<std::string> Evaluating::warnings() const {
  if (!data_) return {};
  std::vector<std::string> warnings = data_->warnings();
  if (steps_ > batches_) {
    warnings.push_back(absl::StrCat("--eval-steps is ", *steps_, ", but the data holds only ",
                                    batches_, ", and each batch counts once"));
  }
  return warnings;
}

absl::Status Evaluating::AfterStep(runtime::Session& session, int64_t step, bool is_last, bool json,
                                   Console& console) {
  if (!data_ || (every_ ? (step + 1) % *every_ != 0 : !is_last)) return absl::OkStatus();
  const absl::StatusOr<double> loss = MeanLoss(session);
  if (!loss.ok()) return Within(loss.status(), "the evaluation before step ", step + 1);
  if (!leads()) return absl::OkStatus();
  if (json) return console.PrintJson(EvaluationJson(step, *loss));
  return console.Print(absl::StrFormat("%6s  %#12.7g  mean of %d %s\n", "eval", *loss, batches_,
                                       batches_ == 1 ? "batch" : "batches"));
}

absl::StatusOr<double> Evaluating::MeanLoss(runtime::Session& session) {
  double sum = 0;
  for (batch_ = 0; batch_ < batches_; ++batch_) {
    ABSL_RETURN_IF_ERROR(session.Evaluate(data_->Batch(batch_)));
    ABSL_ASSIGN_OR_RETURN(const runtime::Tensor loss, session.ReadEvaluated(loss_name_));
    if (leads()) sum += LoadDouble(loss.type, loss.bytes.data());
  }
  return sum / static_cast<double>(batches_);
}

}  // namespace apcc::cli
