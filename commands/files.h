// The files that commands read and write.
#ifndef APCC_COMMANDS_FILES_H_
#define APCC_COMMANDS_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "commands/flag.h"
#include "ir/plan/plan_file.h"

namespace apcc::cli {

Flag PlanArgument(std::string& path);

using plan::LoadPlan;
using plan::ReadPlan;
using plan::VerifyPlan;

// The files from which the plan loads its weights.
std::vector<std::string> WeightFiles(const plan::Plan& plan);

// Fails if `path` cannot be written, or is one of the files in `needed`. Ignores empty paths.
absl::Status CheckOutputPath(const std::string& path, absl::Span<const std::string> needed);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_FILES_H_
