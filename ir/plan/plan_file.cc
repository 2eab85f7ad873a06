#include "ir/plan/plan_file.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/verifier.h"
#include "support/errors.h"
#include "support/proto_file/proto_file.h"

namespace apcc::plan {

absl::StatusOr<Plan> ReadPlan(const std::string& path) {
  proto::Plan message;
  const absl::Status read = ReadProtoFile(path, kPlanFormatVersion, message);
  if (absl::IsInvalidArgument(read) && path.ends_with(".onnx")) {
    return Invalid(path, " is not a Plan; make one from a model with `apcc compile ", path,
                   " -o PLAN`");
  }
  ABSL_RETURN_IF_ERROR(read);
  absl::StatusOr<Plan> plan = Plan::Create(std::move(message));
  if (plan.ok()) return plan;
  return absl::Status(plan.status().code(), absl::StrCat(path, ": ", plan.status().message()));
}

absl::Status VerifyPlan(const Plan& plan, const std::string& path) {
  const absl::Status status = Verify(plan);
  if (status.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(path, " fails verification: ", status.message()));
}

absl::StatusOr<Plan> LoadPlan(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, ReadPlan(path));
  ABSL_RETURN_IF_ERROR(VerifyPlan(plan, path));
  return plan;
}

}  // namespace apcc::plan
