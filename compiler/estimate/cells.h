// What the tables of report.h have in common.
#ifndef APCC_COMPILER_ESTIMATE_CELLS_H_
#define APCC_COMPILER_ESTIMATE_CELLS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/names/names.h"

namespace apcc {

inline std::string NameCell(std::string_view name) { return name.empty() ? "-" : Printable(name); }

// Left out where the name begins with it, as a parameter's does.
inline std::string ModuleCell(std::string_view name, std::string_view module) {
  return NameCell(name.starts_with(absl::StrCat(module, ".")) ? "" : module);
}

inline std::string AxesCell(const std::vector<std::string>& axes) {
  return NameCell(absl::StrJoin(axes, "+"));
}

// The line under a table that has rows for only `listed` of `all`.
inline std::string MoreInJson(size_t all, size_t listed) {
  return all <= listed ? "" : absl::StrCat("and ", all - listed, " more, which --json lists\n");
}

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_CELLS_H_
