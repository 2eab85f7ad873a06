#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "commands/command.h"
#include "commands/data_flags.h"
#include "commands/model_flags.h"
#include "commands/pricing.h"
#include "commands/session_flags.h"
#include "compiler/profile/measure.h"
#include "compiler/profile/profile_output.h"
#include "support/errors.h"

namespace apcc::cli {
namespace {

constexpr int64_t kLargestInt = std::numeric_limits<int>::max();
// Every step's times are kept, for their medians.
constexpr int64_t kMostSteps = 1000;

class ProfileCommand : public Command {
 public:
  Usage Declare() override {
    return {"profile", "Show each module's parameters, FLOPs, activations and time",
            model_.Declare({ViewFlags(), MeasuringFlags()}),
            R"(
  # Parameters, MACs and FLOPs of the forward pass, two levels deep.
  apcc profile model.onnx --dim batch=8 --depth 2

  # A training step on 8 H100s: the three slowest children of each module.
  apcc profile gpt2.onnx --job gpt2.job --cluster h100:1x8 --top 3

  # Measured on this machine, beside the estimate.
  apcc profile gpt2.onnx --optimizer adamw --measure

  # What each leaf allocates and gathers under ZeRO 3.
  apcc profile gpt2.onnx --job gpt2.job --zero 3 --memory-trace)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(ApplyFlags());
    model_.WarnOfChangedParameters();
    ABSL_ASSIGN_OR_RETURN(const Compiled compiled, model_.CompileModel(console));
    ABSL_RETURN_IF_ERROR(WarnIfTooLarge(compiled.plan, console));
    std::vector<std::string> warnings;
    if (measures_) {
      options_.measure = [&] {
        return profile::Measure(compiled.program, compiled.job, compiled.plan, measuring_,
                                warnings);
      };
    }
    ABSL_ASSIGN_OR_RETURN(
        const profile::Profile profile,
        profile::ProfileModel(compiled.program, compiled.job, compiled.plan, options_));
    console.Warnings(warnings);
    return json_ ? console.PrintJson(profile::ProfileJson(profile, options_))
                 : console.Print(profile::ProfileText(profile, options_, !unfolds_));
  }

 private:
  FlagGroup ViewFlags() {
    return {
        "OPTIONS",
        {IntegerFlag({"--depth", "N", "Show modules down to this depth. Default: all"}, depth_, 0,
                     kLargestInt),
         IntegerFlag({"--top", "N", "Show only the N slowest children of each module"}, top_, 1,
                     kLargestInt),
         RepeatedFlag({"--ignore", "GLOB",
                       "Leave modules of this path or class out, of the totals too; repeatable"},
                      options_.ignored),
         SwitchFlag({"--unfold", "", "Give each of many equal layers its own lines"}, unfolds_),
         SwitchFlag({"--memory-trace", "",
                     "Add each leaf module's memory, through the forward and the backward pass"},
                    options_.memory_trace),
         IntegerFlag({"--rank", "R", "Whose memory to trace. Default: each stage's first rank"},
                     options_.rank, 0),
         JsonFlag(json_)}};
  }

  // Notes which were given, since they mean nothing without --measure.
  FlagGroup MeasuringFlags() {
    FlagGroup group = session_.Declare();
    group.title = "MEASURING";
    group.flags.insert(
        group.flags.begin(),
        {PathsFlag({"--data", "PATH",
                    "A safetensors file of inputs, or a folder of them; repeatable. Default: "
                    "random ones"},
                   measuring_.data_paths),
         IntegerFlag({"--steps", "N", "Steps to time, after one that warms up. Default: 5"}, steps_,
                     1, kMostSteps)});
    for (Flag& flag : group.flags) {
      flag.set = [this, name = flag.text.name, set = flag.set](const std::string& value) {
        measuring_flag_ = name;
        return set(value);
      };
    }
    group.flags.insert(
        group.flags.begin(),
        SwitchFlag({"--measure", "", "Run the plan here, and add measured times and FLOP/s"},
                   measures_));
    return group;
  }

  absl::Status ApplyFlags() {
    if (!measures_ && !measuring_flag_.empty()) {
      return Invalid(measuring_flag_, " needs --measure");
    }
    if (options_.rank && !options_.memory_trace) {
      return Invalid("--rank needs --memory-trace");
    }
    if (depth_) options_.depth = static_cast<int>(*depth_);
    if (top_) options_.top = static_cast<int>(*top_);
    measuring_.steps = steps_.value_or(measuring_.steps);
    return session_.Apply(measuring_.session);
  }

  ModelFlags model_;
  SessionFlags session_;
  profile::ProfileOptions options_;
  profile::MeasureOptions measuring_;
  std::optional<int64_t> depth_;
  std::optional<int64_t> top_;
  std::optional<int64_t> steps_;
  std::string measuring_flag_;
  bool measures_ = false;
  bool unfolds_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeProfileCommand() { return std::make_unique<ProfileCommand>(); }

}  // namespace apcc::cli
