// Writes a plan's layout for another system. docs/exports.md says what each target gets.
//
//   ABSL_ASSIGN_OR_RETURN(Exported exported, ExportPlan(plan, Target::kTorch, "layout.py"));
//   for (const std::string& omission : exported.omissions) ...
#ifndef APCC_COMPILER_EXPORT_EXPORT_H_
#define APCC_COMPILER_EXPORT_EXPORT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"

namespace apcc::exporting {

enum class Target : uint8_t { kJob, kTorch, kJax, kOnnx };

struct Exported {
  // What the plan does and the target cannot express.
  std::vector<std::string> omissions;
};

struct Options {
  // For kOnnx: where the plan's model is now. Default: where it was compiled from.
  std::string model_path;
};

// The file appears whole or not at all, and never in place of the plan's model. For all targets but
// kOnnx, a path that ends in .json gives JSON.
absl::StatusOr<Exported> ExportPlan(const plan::Plan& plan, Target target,
                                    const std::string& output_path, const Options& options = {});

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_EXPORT_H_
