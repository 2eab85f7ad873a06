// The page of `apcc report`: a plan's estimates, for people. Its size does not grow with the ranks.
#ifndef APCC_COMPILER_REPORT_PLAN_REPORT_H_
#define APCC_COMPILER_REPORT_PLAN_REPORT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"

namespace apcc::report {

// Fails as EstimatePlan does.
absl::StatusOr<std::string> PlanReport(const plan::Plan& plan, const Cluster& cluster,
                                       std::string_view title);

}  // namespace apcc::report

#endif  // APCC_COMPILER_REPORT_PLAN_REPORT_H_
