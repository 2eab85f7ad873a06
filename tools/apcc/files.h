// The files that commands read and write.
#ifndef APCC_TOOLS_APCC_FILES_H_
#define APCC_TOOLS_APCC_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/plan.h"
#include "tools/apcc/flag.h"

namespace apcc::cli {

Flag PlanArgument(std::string& path);

// Fails with InvalidArgument if the file is no plan. The plan is not yet verified.
absl::StatusOr<plan::Plan> ReadPlan(const std::string& path);
// As plan::Verify, naming the file.
absl::Status VerifyPlan(const plan::Plan& plan, const std::string& path);
// Reads and verifies.
absl::StatusOr<plan::Plan> LoadPlan(const std::string& path);

// The files from which the plan loads its weights.
std::vector<std::string> WeightFiles(const plan::Plan& plan);

// Fails if `path` cannot be written, or is one of the files in `needed`. Ignores empty paths.
absl::Status CheckOutputPath(const std::string& path, absl::Span<const std::string> needed);

}  // namespace apcc::cli

#endif  // APCC_TOOLS_APCC_FILES_H_
