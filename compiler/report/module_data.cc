// The modules as a list, in which the root comes first and children are indices.
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/profile/plan_modules.h"
#include "compiler/report/sections.h"

namespace apcc::report {
namespace {

// What is empty or 0 is left out.
Json DataOf(const profile::ModuleTree& tree, const profile::Module& module, bool trains) {
  Json json = {{"name", module.name()}};
  if (module.parameter_count > 0) json["count"] = module.parameter_count;
  const profile::Times& times = module.total.estimated;
  for (const auto& [key, seconds] : {std::pair{"forward", times.forward},
                                     {"backward", times.backward},
                                     {"update", times.update},
                                     {"communication", times.communication}}) {
    if (Rounded(seconds) > 0) json[key] = Rounded(seconds);
  }
  if (!module.children.empty()) json["children"] = module.children;
  for (const int index : module.parameters) {
    const profile::Parameter& parameter = tree.parameters()[index];
    Json entry = {{"name", absl::StripPrefix(parameter.name, absl::StrCat(module.path, "."))},
                  {"layout", parameter.layout}};
    if (trains && !parameter.trained) entry["frozen"] = true;
    json["parameters"].push_back(std::move(entry));
  }
  return json;
}

}  // namespace

Json ModuleData(const plan::Plan& plan, const StepTrace& step) {
  const profile::ModuleTree tree = profile::ModulesOfPlan(plan, step);
  Json modules = Json::array();
  for (int i = 0; i < tree.size(); ++i) {
    modules.push_back(DataOf(tree, tree[i], plan.message().has_loss()));
  }
  return modules;
}

}  // namespace apcc::report
