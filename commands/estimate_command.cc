#include "absl/status/status_macros.h"
#include "commands/cluster_flags.h"
#include "commands/command.h"
#include "commands/evaluating.h"
#include "commands/files.h"
#include "commands/pricing.h"
#include "commands/trace_flags.h"
#include "compiler/estimate/estimate.h"

namespace apcc::cli {
namespace {

class EstimateCommand : public Command {
 public:
  Usage Declare() override {
    return {"estimate",
            "Predict a plan's step time, memory and traffic on a cluster",
            {{"OPTIONS",
              {PlanArgument(plan_path_),
               SwitchFlag({"--eval", "", "Price the program that `run --eval` runs"}, evaluation_),
               SwitchFlag({"--communication", "",
                           "List each collective, and a histogram of message sizes"},
                          communication_),
               JsonFlag(json_)}},
             cluster_.Declare("the one that it was compiled for"),
             trace_.Declare()},
            R"(
  apcc estimate gpt2.plan
  apcc estimate gpt2.plan --communication
  apcc estimate gpt2.plan --cluster h100:4x8 --network-gbps 400 --json)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(plan::Plan plan, LoadPlan(plan_path_));
    if (evaluation_) {
      ABSL_ASSIGN_OR_RETURN(plan, EvaluationProgram(plan, plan_path_));
    }
    ABSL_ASSIGN_OR_RETURN(const Cluster cluster, cluster_.ClusterFor(plan));
    ABSL_RETURN_IF_ERROR(trace_.Write(plan, {plan_path_, cluster_.name()}, cluster, console));
    ABSL_ASSIGN_OR_RETURN(const Estimate estimate, EstimatePlan(plan, cluster));
    if (!communication_) return PrintEstimate(plan, cluster, estimate, json_, console);
    ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
    const Communication communication = ExplainCommunication(plan, step);
    return PrintEstimate(plan, cluster, estimate, json_, console, &communication);
  }

 private:
  std::string plan_path_;
  ClusterFlags cluster_;
  TraceFlags trace_;
  bool evaluation_ = false;
  bool communication_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeEstimateCommand() { return std::make_unique<EstimateCommand>(); }

}  // namespace apcc::cli
