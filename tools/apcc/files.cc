#include "tools/apcc/files.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/verifier.h"
#include "support/file.h"
#include "support/proto_file/proto_file.h"

namespace apcc::cli {
namespace {

// Neither needs to exist.
bool AreOneFile(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code error;
  auto resolved = [&](const std::filesystem::path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  // Any number of outputs can go to /dev/null.
  if (std::filesystem::is_character_file(a, error)) return false;
  const std::filesystem::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

}  // namespace

Flag PlanArgument(std::string& path) {
  return RequiredFlag({"PLAN", "", "A file that `apcc compile` wrote"}, path);
}

absl::StatusOr<plan::Plan> ReadPlan(const std::string& path) {
  proto::Plan message;
  const absl::Status read = ReadProtoFile(path, plan::kPlanFormatVersion, message);
  if (absl::IsInvalidArgument(read) && path.ends_with(".onnx")) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " is not a Plan; make one from a model with `apcc compile ", path, " -o PLAN`"));
  }
  ABSL_RETURN_IF_ERROR(read);
  absl::StatusOr<plan::Plan> plan = plan::Plan::Create(std::move(message));
  if (plan.ok()) return plan;
  return absl::Status(plan.status().code(), absl::StrCat(path, ": ", plan.status().message()));
}

absl::Status VerifyPlan(const plan::Plan& plan, const std::string& path) {
  const absl::Status status = plan::Verify(plan);
  if (status.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(path, " fails verification: ", status.message()));
}

absl::StatusOr<plan::Plan> LoadPlan(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(plan::Plan plan, ReadPlan(path));
  ABSL_RETURN_IF_ERROR(VerifyPlan(plan, path));
  return plan;
}

std::vector<std::string> WeightFiles(const plan::Plan& plan) {
  std::vector<std::string> paths;
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    const std::string_view path = tensor.source().file().path();
    if (!path.empty() && std::ranges::count(paths, path) == 0) paths.emplace_back(path);
  }
  return paths;
}

absl::Status CheckOutputPath(const std::string& path, absl::Span<const std::string> needed) {
  if (path.empty()) return absl::OkStatus();
  for (const std::string& other : needed) {
    if (other.empty() || !AreOneFile(path, other)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "writing ", path, " would overwrite a file that this command uses; choose another path"));
  }
  return CheckWritable(path);
}

}  // namespace apcc::cli
