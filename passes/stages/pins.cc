#include "passes/stages/pins.h"

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "passes/blocks/module_blocks.h"
#include "passes/support/module_pattern.h"
#include "support/errors.h"

namespace apcc::stages {
namespace {

bool IsPlaced(const proto::ModuleSettings& settings) {
  return settings.place_case() != proto::ModuleSettings::PLACE_NOT_SET;
}

const proto::ModuleSettings* PinOf(const proto::Job& job, std::string_view path) {
  if (path.empty()) return nullptr;
  for (const proto::ModuleSettings& settings : llvm::reverse(job.modules())) {
    if (IsPlaced(settings) && IsWithinModule(settings.pattern(), path)) return &settings;
  }
  return nullptr;
}

}  // namespace

absl::Status CheckPlacedModules(const proto::Program& program, const proto::Job& job) {
  if (llvm::none_of(job.modules(), IsPlaced)) return absl::OkStatus();
  std::set<std::string_view> paths;
  auto add = [&](std::string_view path) {
    for (std::string_view module : EnclosingModules(path)) paths.insert(module);
  };
  for (const proto::Node& node : program.nodes()) add(node.module());
  for (const proto::Parameter& parameter : program.parameters()) add(parameter.name());
  const std::vector<std::string> names(paths.begin(), paths.end());
  for (const proto::ModuleSettings& settings : job.modules()) {
    auto matches = [&](const std::string& name) { return MatchesGlob(settings.pattern(), name); };
    if (!IsPlaced(settings) || llvm::any_of(names, matches)) continue;
    return Invalid("the pattern ", Quoted(settings.pattern()), " matches no module to place",
                   DidYouMean(settings.pattern(), names));
  }
  return absl::OkStatus();
}

Pins FindPins(const ModelGraph& graph, const proto::Job& job) {
  Pins pins(graph.size());
  if (llvm::none_of(job.modules(), IsPlaced)) return pins;
  absl::flat_hash_map<std::string, const proto::ModuleSettings*> of_modules;
  std::vector<bool> is_read(graph.size());
  for (auto [each, pin] : llvm::zip(graph, pins)) {
    if (auto state = llvm::dyn_cast<StateOp>(each.op)) pin = PinOf(job, state.getName());
    if (each.role != Role::kMain || llvm::isa<ReshardOp, ConstraintOp>(each.op)) continue;
    const auto [entry, added] = of_modules.try_emplace(SourceNameOf(each.op->getLoc()).module);
    if (added) entry->second = PinOf(job, entry->first);
    pin = entry->second;
    for (const int source : each.sources) {
      if (pin == nullptr && !is_read[source] && IsParameter(graph[source].op)) pin = pins[source];
      is_read[source] = true;
    }
  }
  return pins;
}

}  // namespace apcc::stages
