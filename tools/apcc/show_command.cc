#include "absl/status/status_macros.h"
#include "ir/plan/plan_text.h"
#include "tools/apcc/command.h"
#include "tools/apcc/files.h"

namespace apcc::cli {
namespace {

class ShowCommand : public Command {
 public:
  Usage Declare() override {
    return {"show",
            "Print a plan's program as text",
            {{"OPTIONS",
              {PlanArgument(plan_path_),
               IntegerFlag({"--rank", "R",
                            "Print this rank's program, with its shapes and peers. Default: each "
                            "stage once"},
                           rank_, 0)}}},
            R"(
  apcc show gpt2.plan
  apcc show gpt2.plan --rank 3 | grep all_reduce)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, ReadPlan(plan_path_));
    ABSL_ASSIGN_OR_RETURN(const std::string text, plan::PlanText(plan, rank_));
    // The text is most needed when the plan is wrong, so it comes first.
    ABSL_RETURN_IF_ERROR(console.Print(text));
    return VerifyPlan(plan, plan_path_);
  }

 private:
  std::string plan_path_;
  std::optional<int64_t> rank_;
};

}  // namespace

std::unique_ptr<Command> MakeShowCommand() { return std::make_unique<ShowCommand>(); }

}  // namespace apcc::cli
