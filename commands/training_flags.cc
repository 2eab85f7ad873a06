#include "commands/training_flags.h"

#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "commands/flag_values.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

// No flag unsets a setting, so those that a job file gives only its own optimizer go with it.
void ChangeKind(proto::Optimizer::Kind kind, proto::Optimizer& optimizer) {
  if (optimizer.kind() == kind) return;
  optimizer.set_kind(kind);
  if (kind != proto::Optimizer::MOMENTUM) optimizer.clear_momentum();
  if (kind == proto::Optimizer::ADAM || kind == proto::Optimizer::ADAMW) return;
  optimizer.clear_beta1();
  optimizer.clear_beta2();
  optimizer.clear_epsilon();
}

// Adds the group of `text`, which is GLOB=X, and returns X.
absl::StatusOr<double> AddGroup(std::string_view flag, std::string_view text,
                                proto::Optimizer& optimizer) {
  const std::optional<PatternValue> parts = SplitPatternValue(text);
  double value = 0;
  if (!parts || !absl::SimpleAtod(parts->value, &value)) {
    return Invalid(flag, ": ", Quoted(text), " is not GLOB=NUMBER; write it as in ", flag,
                   " '*.bias=0'");
  }
  optimizer.add_groups()->set_pattern(parts->pattern);
  return value;
}

}  // namespace

FlagGroup TrainingFlags::DeclareProblem() {
  return {
      "TRAINING",
      {TextFlag({"--optimizer", "NAME",
                 "Makes a training plan: sgd, momentum, adam or adamw, as in torch.optim, or none "
                 "to give gradients and update nothing"},
                optimizer_),
       TextFlag({"--loss", "NAME", "The output to minimize. Default: the only scalar output"},
                loss_),
       RepeatedFlag({"--freeze", "GLOB", "Parameters that are not trained. Repeatable"}, freeze_),
       RepeatedFlag({"--train-only", "GLOB", "Freezes all other parameters. Repeatable"},
                    train_only_),
       RepeatedFlag({"--stop-gradient", "GLOB",
                     "Values through which no gradient flows, as after detach(). Repeatable"},
                    stop_gradient_),
       SwitchFlag({"--output-gradients", "", "Give each gradient as the output NAME:gradient"},
                  output_gradients_),
       SwitchFlag({"--no-evaluation", "", "Leave out the program that `run --eval` needs"},
                  no_evaluation_),
       SwitchFlag({"--allow-unused-inputs", "", "Train although nothing reads an input"},
                  allow_unused_inputs_),
       SwitchFlag({"--allow-lost-updates", "", "Train although the export lost a buffer's update"},
                  allow_lost_updates_)}};
}

FlagGroup TrainingFlags::DeclareOptimizer() {
  using Schedule = proto::LrSchedule;
  return {
      "OPTIMIZER",
      {NumberFlag({"--lr", "X", "Default: 0.001"}, lr_),
       NumberFlag({"--weight-decay", "X", "Default: 0.01 for adamw, else 0"}, weight_decay_),
       RepeatedFlag(
           {"--lr-for", "GLOB=X",
            "Another --lr for the parameters whose names match. Repeatable; the last match wins"},
           lr_for_),
       RepeatedFlag({"--weight-decay-for", "GLOB=X", "The same for --weight-decay"},
                    weight_decay_for_),
       NumberFlag({"--momentum", "X", "For momentum. Default: 0.9"}, momentum_),
       NumberFlag({"--beta1", "X", "For adam and adamw. Default: 0.9"}, beta1_),
       NumberFlag({"--beta2", "X", "For adam and adamw. Default: 0.999"}, beta2_),
       NumberFlag({"--epsilon", "X", "For adam and adamw. Default: 1e-8"}, epsilon_),
       NumberFlag({"--clip-norm", "X",
                   "Scales the gradients down to at most this norm, over all parameters"},
                  clip_norm_),
       ChoiceFlag("--lr-schedule",
                  {{"constant", Schedule::CONSTANT},
                   {"linear", Schedule::LINEAR},
                   {"cosine", Schedule::COSINE}},
                  "How the learning rate decays after the warm-up. Default: constant", decay_),
       IntegerFlag({"--warmup-steps", "N", "The steps over which the learning rate rises from 0"},
                   warmup_steps_, 0),
       IntegerFlag({"--total-steps", "N", "The step at which the decay ends, warm-up included"},
                   total_steps_, 1),
       NumberFlag({"--final-lr-ratio", "X",
                   "The share of the learning rate at which the decay ends. Default: 0"},
                  final_ratio_),
       NumberFlag({"--loss-scale", "X", "For f16, the first loss scale. Default: 65536"},
                  loss_scale_),
       IntegerFlag(
           {"--loss-scale-interval", "N",
            "The loss scale doubles after this many steps without an overflow. Default: 2000"},
           loss_scale_interval_, 1)}};
}

absl::Status TrainingFlags::Apply(proto::Job& job) const {
  ApplyProblem(job);
  proto::Optimizer optimizer = job.optimizer();
  ABSL_RETURN_IF_ERROR(ApplyFormula(optimizer));
  ABSL_RETURN_IF_ERROR(ApplyGroups(optimizer));
  ApplySchedules(optimizer);
  // Its presence makes a training plan.
  if (optimizer.ByteSizeLong() > 0) *job.mutable_optimizer() = std::move(optimizer);
  return absl::OkStatus();
}

void TrainingFlags::ApplyProblem(proto::Job& job) const {
  if (!loss_.empty()) job.set_loss(loss_);
  for (const std::string& pattern : freeze_) job.add_freeze(pattern);
  for (const std::string& pattern : train_only_) job.add_train_only(pattern);
  for (const std::string& pattern : stop_gradient_) job.add_stop_gradient(pattern);
  if (output_gradients_) job.set_output_gradients(true);
  if (no_evaluation_) job.set_no_evaluation(true);
  if (allow_unused_inputs_) job.set_allow_unused_inputs(true);
  if (allow_lost_updates_) job.set_allow_lost_updates(true);
}

absl::Status TrainingFlags::ApplyFormula(proto::Optimizer& optimizer) const {
  if (!optimizer_.empty()) {
    proto::Optimizer::Kind kind = proto::Optimizer::KIND_UNSPECIFIED;
    if (!proto::Optimizer::Kind_Parse(absl::AsciiStrToUpper(optimizer_), &kind) ||
        kind == proto::Optimizer::KIND_UNSPECIFIED) {
      return Invalid("--optimizer: there is no optimizer ", Quoted(optimizer_),
                     "; choose sgd, momentum, adam or adamw");
    }
    ChangeKind(kind, optimizer);
  }
  if (lr_) optimizer.set_lr(*lr_);
  if (weight_decay_) optimizer.set_weight_decay(*weight_decay_);
  if (momentum_) optimizer.set_momentum(*momentum_);
  if (beta1_) optimizer.set_beta1(*beta1_);
  if (beta2_) optimizer.set_beta2(*beta2_);
  if (epsilon_) optimizer.set_epsilon(*epsilon_);
  if (clip_norm_) optimizer.set_clip_norm(*clip_norm_);
  return absl::OkStatus();
}

absl::Status TrainingFlags::ApplyGroups(proto::Optimizer& optimizer) const {
  for (const std::string& text : lr_for_) {
    ABSL_ASSIGN_OR_RETURN(const double lr, AddGroup("--lr-for", text, optimizer));
    optimizer.mutable_groups()->rbegin()->set_lr(lr);
  }
  for (const std::string& text : weight_decay_for_) {
    ABSL_ASSIGN_OR_RETURN(const double decay, AddGroup("--weight-decay-for", text, optimizer));
    optimizer.mutable_groups()->rbegin()->set_weight_decay(decay);
  }
  return absl::OkStatus();
}

void TrainingFlags::ApplySchedules(proto::Optimizer& optimizer) const {
  if (decay_) optimizer.mutable_lr_schedule()->set_decay(*decay_);
  if (warmup_steps_) optimizer.mutable_lr_schedule()->set_warmup_steps(*warmup_steps_);
  if (total_steps_) optimizer.mutable_lr_schedule()->set_total_steps(*total_steps_);
  if (final_ratio_) optimizer.mutable_lr_schedule()->set_final_ratio(*final_ratio_);
  if (loss_scale_) optimizer.mutable_loss_scaling()->set_initial(*loss_scale_);
  if (loss_scale_interval_)
    optimizer.mutable_loss_scaling()->set_growth_interval(*loss_scale_interval_);
}

}  // namespace apcc::cli
