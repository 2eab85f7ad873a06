// What a plan alone says of its model's modules: their parameters, with layouts, and their times.
//
//   ABSL_ASSIGN_OR_RETURN(const StepTrace step, StepTrace::Simulate(plan, cluster));
//   const ModuleTree tree = ModulesOfPlan(plan, step);
//   for (const int child : tree[ModuleTree::kRoot].children) ... tree[child].total.estimated ...
#ifndef APCC_COMPILER_PROFILE_PLAN_MODULES_H_
#define APCC_COMPILER_PROFILE_PLAN_MODULES_H_

#include <vector>

#include "absl/types/span.h"
#include "compiler/estimate/step_trace.h"
#include "compiler/profile/module_tree.h"
#include "ir/plan/plan.h"

namespace apcc::profile {

// Added up. Work and activations are 0, since they need the model.
ModuleTree ModulesOfPlan(const plan::Plan& plan, const StepTrace& step);

// The seconds that one rank spends on each instruction in a step, by section.
struct RankSeconds {
  int64_t rank = 0;
  std::vector<std::vector<double>> sections;
  // How many ranks it stands for, where not all were measured.
  double ranks = 1;
};

// These add to each module's own costs. `modules` has one for each of Plan.origins. A kernel that
// does the work of several modules is shared among them, by their numbers of ops in it.
void AddEstimatedTimes(const plan::Plan& plan, const StepTrace& step, absl::Span<const int> modules,
                       ModuleTree& tree);
void AddMeasuredTimes(const plan::Plan& plan, absl::Span<const RankSeconds> ranks,
                      absl::Span<const int> modules, ModuleTree& tree);

// For each of Plan.origins, the module of its parameter, or else the nearest to the one it names.
std::vector<int> ModulesOfOrigins(const plan::Plan& plan, const ModuleTree& tree);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_PLAN_MODULES_H_
