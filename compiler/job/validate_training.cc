#include "compiler/job/validate_training.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// The plan holds these numbers in f32.
bool IsPositiveFloat(double value) { return std::isnormal(static_cast<float>(value)) && value > 0; }

absl::Status ValidateFormula(const proto::Optimizer& optimizer) {
  using Optimizer = proto::Optimizer;
  const Optimizer::Kind kind = optimizer.kind();
  if (kind == Optimizer::KIND_UNSPECIFIED || !Optimizer::Kind_IsValid(kind)) {
    return Invalid(
        "there are optimizer settings, but no optimizer; choose one with --optimizer "
        "sgd|momentum|adam|adamw, or with `kind` in the job file");
  }
  if (kind == Optimizer::NONE &&
      (optimizer.has_lr() || optimizer.has_weight_decay() || optimizer.has_clip_norm() ||
       optimizer.has_lr_schedule() || !optimizer.groups().empty())) {
    return Invalid(
        "the optimizer none updates nothing, so it takes no learning rate, weight decay or "
        "clipping");
  }
  const bool adam = kind == Optimizer::ADAM || kind == Optimizer::ADAMW;
  const struct {
    std::string_view name;
    bool given;
    double value;
    bool below_one = false;
    bool applies = true;
    std::string_view owners;
  } settings[] = {
      {"lr", optimizer.has_lr(), optimizer.lr()},
      {"weight decay", optimizer.has_weight_decay(), optimizer.weight_decay()},
      {"momentum", optimizer.has_momentum(), optimizer.momentum(), false,
       kind == Optimizer::MOMENTUM, "momentum"},
      {"beta1", optimizer.has_beta1(), optimizer.beta1(), true, adam, "adam or adamw"},
      {"beta2", optimizer.has_beta2(), optimizer.beta2(), true, adam, "adam or adamw"},
      {"epsilon", optimizer.has_epsilon(), optimizer.epsilon(), false, adam, "adam or adamw"},
  };
  for (const auto& setting : settings) {
    if (!setting.given) continue;
    if (!setting.applies) {
      return Invalid("the optimizer ", absl::AsciiStrToLower(Optimizer::Kind_Name(kind)),
                     " has no ", setting.name, "; leave it out, or use --optimizer ",
                     setting.owners);
    }
    if (!std::isfinite(setting.value) || setting.value < 0 ||
        (setting.below_one && setting.value >= 1)) {
      return Invalid("the optimizer's ", setting.name, " is ", setting.value,
                     "; it must be at least 0 and ", setting.below_one ? "below 1" : "finite");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateGroup(const proto::Optimizer::Group& group) {
  if (group.pattern().empty()) {
    return Invalid("an optimizer group has no pattern; give a name, or a glob such as '*.bias'");
  }
  if (!group.has_lr() && !group.has_weight_decay()) {
    return Invalid("the optimizer group ", Quoted(group.pattern()),
                   " changes nothing; give it `lr` or `weight_decay`");
  }
  for (const auto& [name, value] :
       {std::pair{"lr", group.lr()}, {"weight decay", group.weight_decay()}}) {
    if (std::isfinite(value) && value >= 0) continue;
    return Invalid("the ", name, " of ", Quoted(group.pattern()), " is ", value,
                   "; it must be at least 0 and finite");
  }
  return absl::OkStatus();
}

absl::Status ValidateSchedule(const proto::LrSchedule& schedule) {
  using Schedule = proto::LrSchedule;
  if (!Schedule::Decay_IsValid(schedule.decay())) {
    return Invalid("`decay` is ", schedule.decay(), "; it must be CONSTANT, LINEAR or COSINE");
  }
  for (const auto& [flag, steps] : {std::pair{"--warmup-steps", schedule.warmup_steps()},
                                    {"--total-steps", schedule.total_steps()}}) {
    if (steps < 0) return Invalid(flag, " is ", steps, "; it cannot be negative");
  }
  if (std::isnan(schedule.final_ratio()) || schedule.final_ratio() < 0 ||
      schedule.final_ratio() > 1) {
    return Invalid("--final-lr-ratio is ", schedule.final_ratio(), "; it must be from 0 to 1");
  }
  if (schedule.decay() == Schedule::CONSTANT) return absl::OkStatus();
  if (schedule.total_steps() == 0) {
    return Invalid("the ", absl::AsciiStrToLower(Schedule::Decay_Name(schedule.decay())),
                   " schedule has no end; add --total-steps, or `total_steps` in the job file");
  }
  if (schedule.total_steps() <= schedule.warmup_steps()) {
    return Invalid("--total-steps is ", schedule.total_steps(), "; it counts the ",
                   schedule.warmup_steps(), " steps of warm-up too, so it must be larger");
  }
  return absl::OkStatus();
}

absl::Status ValidateLossScaling(const proto::Optimizer::LossScaling& scaling) {
  if (scaling.has_initial() && !IsPositiveFloat(scaling.initial())) {
    return Invalid("--loss-scale is ", scaling.initial(), "; it must be positive, and fit f32");
  }
  if (scaling.has_growth_interval() && scaling.growth_interval() < 1) {
    return Invalid("--loss-scale-interval is ", scaling.growth_interval(),
                   "; it must be at least 1");
  }
  return absl::OkStatus();
}

absl::Status ValidateOptimizer(const proto::Optimizer& optimizer) {
  ABSL_RETURN_IF_ERROR(ValidateFormula(optimizer));
  if (optimizer.has_clip_norm() && !IsPositiveFloat(optimizer.clip_norm())) {
    return Invalid("--clip-norm is ", optimizer.clip_norm(),
                   "; it must be positive, and fit f32. Leave it out for no clipping");
  }
  for (const proto::Optimizer::Group& group : optimizer.groups()) {
    ABSL_RETURN_IF_ERROR(ValidateGroup(group));
  }
  ABSL_RETURN_IF_ERROR(ValidateSchedule(optimizer.lr_schedule()));
  return ValidateLossScaling(optimizer.loss_scaling());
}

}  // namespace

absl::Status ValidateTraining(const proto::Job& job) {
  if (job.has_optimizer()) return ValidateOptimizer(job.optimizer());
  if (!job.loss().empty()) {
    return Invalid("the loss ", Quoted(job.loss()),
                   " is named, but nothing minimizes it; add --optimizer, or leave the loss out");
  }
  if (job.output_gradients()) {
    return Invalid("an inference plan has no gradients for --output-gradients; add --optimizer");
  }
  return absl::OkStatus();
}

}  // namespace apcc
