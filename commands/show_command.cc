#include "absl/status/status_macros.h"
#include "commands/command.h"
#include "commands/evaluating.h"
#include "commands/files.h"
#include "commands/json_output.h"
#include "commands/why.h"
#include "ir/plan/plan_text.h"
#include "ir/plan/schedule_text.h"
#include "support/errors.h"

namespace apcc::cli {
namespace {

class ShowCommand : public Command {
 public:
  Usage Declare() override {
    return {
        "show",
        "Print a plan's program as text, or why a value has its layout",
        {{"OPTIONS",
          {PlanArgument(plan_path_),
           IntegerFlag({"--rank", "R",
                        "Print this rank's program, with its shapes and peers. Default: each "
                        "stage once"},
                       rank_, 0),
           SwitchFlag({"--eval", "", "Print the program that `run --eval` runs"}, evaluation_),
           SwitchFlag({"--schedule", "", "Only draw the schedule, with a row for each stage"},
                      schedule_),
           TextFlag({"--why", "GLOB",
                     "Instead, trace the layouts of the values whose names match back to the "
                     "annotations that caused them"},
                    why_),
           SwitchFlag({"--json", "", "With --why, print only JSON on standard output"}, json_)}}},
        R"(
  apcc show gpt2.plan
  apcc show gpt2.plan --rank 3 | grep all_reduce
  apcc show gpt2.plan --schedule
  apcc show gpt2.plan --why 'h.0.mlp.c_fc.bias')"};
  }

  absl::Status Run(Console& console) override {
    if (json_ && why_.empty()) return Invalid("--json needs --why");
    if (rank_ && !why_.empty()) {
      return Invalid("--why is the same for every rank; leave --rank out");
    }
    if (schedule_ && (rank_ || !why_.empty())) {
      return Invalid("--schedule draws all stages; leave --rank and --why out");
    }
    if (evaluation_ && !why_.empty()) {
      return Invalid("--why explains training's layouts; leave --eval out");
    }
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, ReadPlan(plan_path_));
    // The text is most needed when the plan is wrong, so it comes first.
    ABSL_RETURN_IF_ERROR(why_.empty() ? PrintProgram(plan, console) : PrintWhy(plan, console));
    return VerifyPlan(plan, plan_path_);
  }

 private:
  absl::Status PrintProgram(const plan::Plan& plan, Console& console) const {
    ABSL_ASSIGN_OR_RETURN(const plan::Plan shown,
                          evaluation_ ? EvaluationProgram(plan, plan_path_) : plan);
    if (schedule_) return console.Print(plan::ScheduleText(shown.message()));
    ABSL_ASSIGN_OR_RETURN(const std::string text, plan::PlanText(shown, rank_));
    return console.Print(text);
  }

  absl::Status PrintWhy(const plan::Plan& plan, Console& console) const {
    const absl::StatusOr<std::vector<Why>> answers = AskWhy(plan, why_);
    if (!answers.ok()) return Within(answers.status(), plan_path_);
    return json_ ? console.PrintJson(WhyJson(*answers)) : console.Print(WhyText(*answers));
  }

  std::string plan_path_;
  std::optional<int64_t> rank_;
  std::string why_;
  bool evaluation_ = false;
  bool schedule_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeShowCommand() { return std::make_unique<ShowCommand>(); }

}  // namespace apcc::cli
