// Checks Plan.values, so that whoever explains a layout can follow its causes to their end.
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "ir/plan/plan_tables.h"
#include "support/errors.h"

namespace apcc::plan {
namespace {

absl::Status CheckValue(const PlanTables& tables, const proto::ValueLayout& value) {
  const proto::Plan& message = tables.message;
  ABSL_RETURN_IF_ERROR(CheckIndex(value.origin(), message.origins_size(), "origin"));
  ABSL_RETURN_IF_ERROR(CheckIndex(value.sharding(), message.shardings_size(), "sharding"));
  const Mesh& mesh = tables.shardings[value.sharding()].mesh;
  for (const proto::ValueLayout::Cause& cause : value.causes()) {
    ABSL_RETURN_IF_ERROR(CheckIndex(cause.axis(), std::ssize(mesh.axes()), "axis"));
    ABSL_RETURN_IF_ERROR(CheckIndex(cause.from(), message.values_size(), "value"));
    ABSL_RETURN_IF_ERROR(CheckIndex(cause.through(), message.origins_size(), "origin"));
  }
  return absl::OkStatus();
}

// Two values may hand each other different axes, so each axis has a graph of its own.
absl::Status CheckCausesEnd(const PlanTables& tables) {
  using ValueAndAxis = std::pair<int, std::string_view>;
  absl::flat_hash_map<ValueAndAxis, int> open_causes;
  absl::flat_hash_map<ValueAndAxis, std::vector<int>> heirs;
  for (int i = 0; i < tables.message.values_size(); ++i) {
    const proto::ValueLayout& value = tables.message.values(i);
    for (const proto::ValueLayout::Cause& cause : value.causes()) {
      const std::string_view axis =
          tables.shardings[value.sharding()].mesh.axes()[cause.axis()].name;
      ++open_causes[{i, axis}];
      heirs[{cause.from(), axis}].push_back(i);
    }
  }
  std::vector<ValueAndAxis> explained;
  for (const auto& [source, values] : heirs) {
    if (!open_causes.contains(source)) explained.push_back(source);
  }
  while (!explained.empty()) {
    const ValueAndAxis source = explained.back();
    explained.pop_back();
    for (int value : heirs[source]) {
      const ValueAndAxis heir{value, source.second};
      if (--open_causes[heir] > 0) continue;
      open_causes.erase(heir);
      explained.push_back(heir);
    }
  }
  return open_causes.empty() ? absl::OkStatus()
                             : Invalid("the causes of its values' layouts form a cycle");
}

}  // namespace

absl::Status CheckValues(const PlanTables& tables) {
  for (int i = 0; i < tables.message.values_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Within(CheckValue(tables, tables.message.values(i)), "value ", i));
  }
  return CheckCausesEnd(tables);
}

}  // namespace apcc::plan
