#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "commands/cluster_flags.h"
#include "commands/command.h"
#include "commands/files.h"
#include "compiler/report/plan_report.h"
#include "support/file.h"

namespace apcc::cli {
namespace {

class ReportCommand : public Command {
 public:
  Usage Declare() override {
    return {"report",
            "Write a plan's estimates as one HTML page, which works offline",
            {{"OPTIONS",
              {PlanArgument(plan_path_),
               RequiredFlag({"-o,--output", "FILE.html", "Where to write the page"}, page_path_)}},
             cluster_.Declare("the one that it was compiled for")},
            R"(
  apcc report gpt2.plan -o gpt2.html
  apcc report gpt2.plan --cluster a100:4x8 -o gpt2-a100.html)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(CheckOutputPath(page_path_, {plan_path_}));
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, LoadPlan(plan_path_));
    ABSL_ASSIGN_OR_RETURN(const Cluster cluster, cluster_.ClusterFor(plan));
    std::vector<std::string> needed = WeightFiles(plan);
    needed.push_back(cluster_.name());
    ABSL_RETURN_IF_ERROR(CheckOutputPath(page_path_, needed));
    ABSL_ASSIGN_OR_RETURN(
        const std::string page,
        report::PlanReport(plan, cluster, std::filesystem::path(plan_path_).filename().string()));
    return WriteFileAtomically(page_path_, page);
  }

 private:
  std::string plan_path_;
  std::string page_path_;
  ClusterFlags cluster_;
};

}  // namespace

std::unique_ptr<Command> MakeReportCommand() { return std::make_unique<ReportCommand>(); }

}  // namespace apcc::cli
