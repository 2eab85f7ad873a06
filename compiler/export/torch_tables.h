// A plan as a device mesh, DTensor placements and stage cuts, for templates/torch_layout.py.
#ifndef APCC_COMPILER_EXPORT_TORCH_TABLES_H_
#define APCC_COMPILER_EXPORT_TORCH_TABLES_H_

#include "compiler/export/omissions.h"
#include "compiler/export/table_file.h"
#include "ir/plan/plan.h"

namespace apcc::exporting {

Json TorchTables(const plan::Plan& plan, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_TORCH_TABLES_H_
