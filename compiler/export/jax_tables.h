// A plan as a mesh and PartitionSpecs, for templates/jax_layout.py.
#ifndef APCC_COMPILER_EXPORT_JAX_TABLES_H_
#define APCC_COMPILER_EXPORT_JAX_TABLES_H_

#include "compiler/export/omissions.h"
#include "compiler/export/table_file.h"
#include "ir/plan/plan.h"

namespace apcc::exporting {

Json JaxTables(const plan::Plan& plan, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_JAX_TABLES_H_
