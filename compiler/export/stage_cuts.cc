#include "compiler/export/stage_cuts.h"

#include <algorithm>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "support/names/module_path.h"
#include "support/names/names.h"

namespace apcc::exporting {
namespace {

// An op of the forward pass.
struct Step {
  std::string_view module;
  int stage = 0;
  // Masks and the like are made again in any stage, so only these steps tell where a cut is.
  bool has_parameters = false;
};

bool IsWithin(std::string_view path, std::string_view module) {
  return path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.');
}

std::vector<Step> ForwardSteps(const proto::Plan& plan) {
  absl::flat_hash_set<std::string_view> sources;
  absl::flat_hash_set<std::string_view> owners;
  for (const proto::Tensor& tensor : plan.tensors()) {
    if (tensor.role() != proto::Tensor::OUTPUT) sources.insert(tensor.name());
    if (tensor.role() != proto::Tensor::PARAMETER) continue;
    owners.insert(ParentPath(tensor.name()));
    for (const std::string& alias : tensor.aliases()) owners.insert(ParentPath(alias));
  }
  owners.erase("");
  std::vector<Step> steps;
  for (const proto::ValueLayout& value : plan.values()) {
    const proto::Origin& origin = plan.origins(value.origin());
    if (sources.contains(origin.name())) continue;
    steps.push_back({origin.module(), plan.shardings(value.sharding()).mesh(),
                     owners.contains(origin.module())});
  }
  // A cut comes right before a layer's product, and may leave its first reshapes behind.
  for (size_t i = steps.size(); i-- > 1;) {
    if (steps[i].has_parameters && steps[i - 1].module == steps[i].module) {
      steps[i - 1].stage = steps[i].stage;
    }
  }
  return steps;
}

// The outermost module that is called, holds the stage's first layer, and holds no earlier one.
std::string_view FirstModule(const std::vector<Step>& steps, int stage) {
  const auto first = std::ranges::find_if(
      steps, [&](const Step& step) { return step.has_parameters && step.stage == stage; });
  if (first == steps.end()) return {};
  std::string_view chosen;
  for (std::string_view module = first->module; !module.empty(); module = ParentPath(module)) {
    auto is_earlier = [&](const Step& step) {
      return step.has_parameters && step.stage < stage && IsWithin(step.module, module);
    };
    if (std::ranges::any_of(steps, is_earlier)) break;
    // One without ops of its own may be a mere list.
    if (std::ranges::count(steps, module, &Step::module) > 0) chosen = module;
  }
  return chosen;
}

bool BeginsExactlyAt(const std::vector<Step>& steps, int stage, std::string_view module) {
  auto is_inside = [&](const Step& step) { return IsWithin(step.module, module); };
  const auto first = std::ranges::find_if(steps, is_inside);
  return first != steps.begin() && std::prev(first)->stage < stage &&
         std::none_of(
             first, steps.end(),
             [&](const Step& step) {
               return step.stage < stage && (step.has_parameters || is_inside(step));
             });
}

void OmitTiesAcrossStages(const proto::Plan& plan, const std::vector<Step>& steps,
                          Omissions& omissions) {
  absl::flat_hash_map<std::string_view, int> last_stages;
  for (const Step& step : steps) {
    if (step.has_parameters) last_stages[step.module] = step.stage;
  }
  for (const proto::Tensor& tensor : plan.tensors()) {
    if (tensor.role() != proto::Tensor::PARAMETER) continue;
    auto is_read_elsewhere = [&](std::string_view name) {
      const auto found = last_stages.find(ParentPath(name));
      return found != last_stages.end() &&
             found->second != plan.shardings(tensor.sharding()).mesh();
    };
    if (is_read_elsewhere(tensor.name()) ||
        std::ranges::any_of(tensor.aliases(), is_read_elsewhere)) {
      omissions.Add(
          "several stages read these parameters, so each needs a copy, and you must add up the "
          "copies' gradients",
          tensor.name());
    }
  }
}

}  // namespace

std::vector<std::string> FindStageCuts(const plan::Plan& plan, Omissions& omissions) {
  const std::vector<Step> steps = ForwardSteps(plan.message());
  std::vector<std::string> cuts;
  for (int stage = 1; stage < std::ssize(plan.meshes()); ++stage) {
    const std::string& module = cuts.emplace_back(FirstModule(steps, stage));
    if (module.empty()) {
      omissions.Add("these stages begin with no module that has parameters, so they have no cut",
                    plan.meshes()[stage].name());
    } else if (!BeginsExactlyAt(steps, stage, module)) {
      omissions.Add(
          "the plan cuts near the call of these modules, not exactly at it, so some ops change "
          "their stage",
          module);
    }
  }
  OmitTiesAcrossStages(plan.message(), steps, omissions);
  return cuts;
}

}  // namespace apcc::exporting
