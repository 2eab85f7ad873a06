// Plans in files.
#ifndef APCC_IR_PLAN_PLAN_FILE_H_
#define APCC_IR_PLAN_PLAN_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"

namespace apcc::plan {

// Fails with InvalidArgument if the file is no plan. The plan is not yet verified.
absl::StatusOr<Plan> ReadPlan(const std::string& path);
// As Verify, naming the file.
absl::Status VerifyPlan(const Plan& plan, const std::string& path);
// Reads and verifies.
absl::StatusOr<Plan> LoadPlan(const std::string& path);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_PLAN_FILE_H_
