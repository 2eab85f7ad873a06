#include "commands/version.h"

#include "absl/strings/str_cat.h"
#include "compiler/import/model_file.h"
#include "compiler/job/job.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"
#include "runtime/checkpoint/index.h"

namespace apcc::cli {

std::string VersionText() {
  return absl::StrCat("apcc 0.1.0\nformat versions: Program ", kProgramFormatVersion, ", Job ",
                      kJobFormatVersion, ", Cluster ", kClusterFormatVersion, ", Plan ",
                      plan::kPlanFormatVersion, ", Checkpoint ", checkpoint::kFormatVersion, "\n");
}

}  // namespace apcc::cli
