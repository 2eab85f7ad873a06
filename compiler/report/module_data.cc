// The modules as a list, in which the root comes first and children are indices.
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/profile/plan_modules.h"
#include "compiler/report/sections.h"

namespace apcc::report {
namespace {

// What is empty or 0 is left out.
void WriteModule(const profile::ModuleTree& tree, const profile::Module& module, bool trains,
                 JsonWriter& json) {
  json.Field("name", module.name());
  if (module.parameter_count > 0) json.Field("count", module.parameter_count);
  const profile::Times& times = module.total.estimated;
  for (const auto& [key, seconds] : {std::pair{"forward", times.forward},
                                     {"backward", times.backward},
                                     {"update", times.update},
                                     {"communication", times.communication}}) {
    if (Rounded(seconds) > 0) json.Field(key, Rounded(seconds));
  }
  if (!module.children.empty()) json.Key("children").Values(module.children);
  if (module.parameters.empty()) return;
  json.Key("parameters").Objects(module.parameters, [&](int index) {
    const profile::Parameter& parameter = tree.parameters()[index];
    json.Field("name", absl::StripPrefix(parameter.name, absl::StrCat(module.path, ".")));
    json.Field("layout", parameter.layout);
    if (trains && !parameter.trained) json.Field("frozen", true);
  });
}

}  // namespace

void WriteModules(const plan::Plan& plan, const StepTrace& step, JsonWriter& json) {
  const profile::ModuleTree tree = profile::ModulesOfPlan(plan, step);
  json.Array([&] {
    for (int i = 0; i < tree.size(); ++i) {
      json.Object([&] { WriteModule(tree, tree[i], plan.message().has_loss(), json); });
    }
  });
}

}  // namespace apcc::report
