// States a pipeline's cuts by the model's modules.
#ifndef APCC_COMPILER_EXPORT_STAGE_CUTS_H_
#define APCC_COMPILER_EXPORT_STAGE_CUTS_H_

#include <string>
#include <vector>

#include "compiler/export/omissions.h"
#include "ir/plan/plan.h"

namespace apcc::exporting {

// For each stage but the first, the path of the module with whose call it begins. Empty for a stage
// that has no such module. The plan must have a pipeline axis.
std::vector<std::string> FindStageCuts(const plan::Plan& plan, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_STAGE_CUTS_H_
