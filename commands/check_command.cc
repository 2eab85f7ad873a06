#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "commands/command.h"
#include "commands/data_flags.h"
#include "commands/json_output.h"
#include "commands/model_flags.h"
#include "commands/session_flags.h"
#include "compiler/check/check.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

std::string LossRow(const CheckedStep& step) {
  if (!step.losses) return "";
  return absl::StrCat(
      step.step == 0 ? absl::StrFormat("%6s  %14s  %14s\n", "step", "plan's loss", "oracle's loss")
                     : "",
      absl::StrFormat("%6d  %#14.8g  %#14.8g\n", step.step, step.losses->plan,
                      step.losses->oracle));
}

class CheckCommand : public Command {
 public:
  Usage Declare() override {
    return {"check", "Run a model's plan beside a float64 oracle, and name the first difference",
            model_.Declare(
                {{"OPTIONS",
                  {PathsFlag({"--data", "PATH",
                              "A safetensors file of inputs, or a folder of them; repeatable. "
                              "Default: random ones"},
                             options_.more_data_paths),
                   IntegerFlag({"--steps", "N", "Default: 3 when training, else 1"}, steps_, 1),
                   JsonFlag(json_)}},
                 session_.Declare()}),
            R"(
  # The forward pass, on random inputs.
  apcc check model.onnx --mesh tp=2 --shard 'fc1.weight=tp,_'

  # Five training steps, on real data.
  apcc check gpt2.onnx --job gpt2.job --data train.safetensors --steps 5)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(session_.Apply(options_.session));
    ABSL_ASSIGN_OR_RETURN(const Compiled compiled, model_.CompileModel(console));
    options_.steps = steps_.value_or(0);
    if (!json_) {
      // A stream that has failed fails again below.
      options_.on_step = [&](const CheckedStep& step) {
        console.Print(LossRow(step)).IgnoreError();
      };
    }
    ABSL_ASSIGN_OR_RETURN(const CheckReport report,
                          CheckPlan(compiled.program, compiled.job, compiled.plan, options_));
    console.Notes(report.notes);
    console.Warnings(report.warnings);
    if (json_) {
      ABSL_RETURN_IF_ERROR(console.PrintJson(CheckJson(report)));
    } else if (!report.difference) {
      return console.Print(
          absl::StrCat("The plan matches the oracle: ", Counted(std::ssize(report.steps), "step"),
                       " on ", Counted(compiled.plan.world_size(), "rank"), ".\n"));
    }
    return report.status();
  }

 private:
  ModelFlags model_;
  SessionFlags session_;
  CheckOptions options_;
  std::optional<int64_t> steps_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace apcc::cli
