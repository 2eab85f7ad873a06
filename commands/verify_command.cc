#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/json_output.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

class VerifyCommand : public Command {
 public:
  Usage Declare() override {
    return {"verify",
            "Prove a plan free of races, deadlocks and mismatched collectives",
            {{"OPTIONS", {PlanArgument(plan_path_), JsonFlag(json_)}}},
            R"(
  apcc verify gpt2.plan
  apcc verify gpt2.plan --json)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, ReadPlan(plan_path_));
    absl::Status verdict = VerifyPlan(plan, plan_path_);
    if (json_) {
      ABSL_RETURN_IF_ERROR(console.PrintJson(VerifyJson(verdict, plan.world_size())));
    } else if (verdict.ok()) {
      return console.Print(
          absl::StrCat(plan_path_, " is verified for ", Counted(plan.world_size(), "rank"), ".\n"));
    }
    return verdict;
  }

 private:
  std::string plan_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeVerifyCommand() { return std::make_unique<VerifyCommand>(); }

}  // namespace apcc::cli
