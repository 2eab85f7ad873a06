// Decides which maps and reduces run together as one kernel.
//
// One sweep in program order. A group stays open while nothing outside it has read its values, so
// it can always run at the place of its last op, and no cycle can form.
#ifndef APCC_PASSES_FUSION_GROUPS_H_
#define APCC_PASSES_FUSION_GROUPS_H_

#include <vector>

#include "ir/dialect/ops.h"

namespace apcc {

// Each group's ops, in program order. Marks `along_row` on the reduces whose results a group reads
// per row.
std::vector<SmallVector<Operation*>> FindFusionGroups(ProgramOp program);

}  // namespace apcc

#endif  // APCC_PASSES_FUSION_GROUPS_H_
