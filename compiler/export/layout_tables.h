// The tables that the exports to PyTorch and JAX share. docs/exports.md describes them.
#ifndef APCC_COMPILER_EXPORT_LAYOUT_TABLES_H_
#define APCC_COMPILER_EXPORT_LAYOUT_TABLES_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "compiler/export/omissions.h"
#include "compiler/export/table_file.h"
#include "compiler/export/whole_axes.h"
#include "ir/plan/plan.h"

namespace apcc::exporting {

// Gives the fields that state the layout of the tensor `name` in the target's own terms.
using DescribeLayout = absl::FunctionRef<Json(std::string_view name, const Restated& layout)>;

Json LayoutTables(const plan::Plan& plan, DescribeLayout describe, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_LAYOUT_TABLES_H_
