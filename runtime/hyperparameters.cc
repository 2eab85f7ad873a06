#include "runtime/hyperparameters.h"

#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/strings/str_format.h"
#include "ir/plan/training_names.h"
#include "support/errors.h"

namespace apcc::runtime {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();

struct Setting {
  std::string_view flag;
  std::string_view suffix;
  std::optional<double> value;
  double most = 0;
  // What gives a plan the tensor.
  std::string_view needs;
};

std::array<Setting, 4> SettingsOf(const Hyperparameters& given) {
  constexpr std::string_view kDecay = "--lr-schedule linear or cosine";
  return {
      {{"--lr", plan::kLrSuffix, given.lr, kLargest, "--optimizer"},
       {"--warmup-steps", plan::kWarmupStepsSuffix, given.warmup_steps, kLargest, "--warmup-steps"},
       {"--total-steps", plan::kTotalStepsSuffix, given.total_steps, kLargest, kDecay},
       {"--final-lr-ratio", plan::kFinalRatioSuffix, given.final_lr_ratio, 1, kDecay}}};
}

}  // namespace

absl::StatusOr<std::map<int, double>> ReplacedHyperparameters(const plan::Plan& plan,
                                                              const Hyperparameters& given) {
  std::map<int, double> replaced;
  const auto& tensors = plan.message().tensors();
  for (const Setting& setting : SettingsOf(given)) {
    if (!setting.value) continue;
    const bool is_in_range = *setting.value >= 0 && *setting.value <= setting.most;
    if (!is_in_range) {
      return Invalid(setting.flag, " is ", *setting.value, "; it must be from 0 to ", setting.most);
    }
    const size_t known = replaced.size();
    for (int i = 0; i < tensors.size(); ++i) {
      if (tensors[i].role() == proto::Tensor::HYPERPARAMETER &&
          tensors[i].name().ends_with(setting.suffix)) {
        replaced[i] = *setting.value;
      }
    }
    if (replaced.size() == known) {
      return Invalid(setting.flag, " needs a plan that was compiled with ", setting.needs);
    }
  }
  const proto::LrSchedule& schedule = plan.message().job().optimizer().lr_schedule();
  const int64_t warmup = given.warmup_steps.value_or(schedule.warmup_steps());
  const int64_t total = given.total_steps.value_or(schedule.total_steps());
  if (schedule.decay() != proto::LrSchedule::CONSTANT && total <= warmup) {
    return Invalid("--total-steps is ", total, "; it counts the ", warmup,
                   " steps of warm-up too, so it must be larger");
  }
  return replaced;
}

std::string Describe(const Hyperparameters& given) {
  std::string text;
  for (const Setting& setting : SettingsOf(given)) {
    if (setting.value) absl::StrAppendFormat(&text, " %s %.17g", setting.flag, *setting.value);
  }
  return text.empty() ? "none" : text.substr(1);
}

}  // namespace apcc::runtime
