#include "compiler/import/stage_patterns.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/import/torch_metadata.h"

namespace apcc {
namespace {

constexpr int kSeveralStages = -1;

// Outermost first, and ending with `path`.
std::vector<std::string> ModulesAround(std::string_view path) {
  std::vector<std::string> modules;
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.') modules.emplace_back(path.substr(0, end));
  }
  return modules;
}

}  // namespace

std::map<std::string, int> StagePatterns(const DeviceAnnotations& annotations,
                                         const proto::Program& program) {
  absl::flat_hash_map<std::string, int> stages;
  for (const AnnotatedNode& each : annotations.nodes) {
    if (!each.stage) continue;
    for (const std::string& module : ModulesAround(ModulePath(*each.node))) {
      int& stage = stages.try_emplace(module, *each.stage).first->second;
      if (stage != *each.stage) stage = kSeveralStages;
    }
  }
  absl::flat_hash_set<std::string> present;
  for (const proto::Node& node : program.nodes()) {
    for (const std::string& module : ModulesAround(node.module())) present.insert(module);
  }
  absl::flat_hash_set<std::string_view> unread;
  for (const proto::Parameter& parameter : program.parameters()) {
    if (!parameter.buffer()) unread.insert(parameter.name());
  }

  std::map<std::string, int> patterns;
  for (const AnnotatedNode& each : annotations.nodes) {
    if (!each.stage) continue;
    const std::vector<std::string> modules = ModulesAround(ModulePath(*each.node));
    const auto whole = std::ranges::find_if(modules, [&](const std::string& module) {
      return stages.at(module) != kSeveralStages && present.contains(module);
    });
    if (whole != modules.end()) patterns[*whole] = *each.stage;
    for (const std::string& input : each.node->input()) {
      if (unread.erase(input) > 0 && whole == modules.end()) patterns[input] = *each.stage;
    }
  }
  return patterns;
}

}  // namespace apcc
