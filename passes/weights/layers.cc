#include "passes/weights/layers.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace apcc {
namespace {

// The paths of the modules that hold the parameter, outermost first.
std::vector<std::string_view> ModulesOf(std::string_view name) {
  std::vector<std::string_view> modules;
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    modules.push_back(name.substr(0, dot));
  }
  return modules;
}

std::string_view WithoutNumber(std::string_view module) {
  return module.substr(0, module.find_last_not_of("0123456789") + 1);
}

bool IsListElement(std::string_view module) {
  const std::string_view stem = WithoutNumber(module);
  return stem != module && (stem.empty() || stem.back() == '.');
}

using Siblings = absl::flat_hash_map<std::string_view, absl::flat_hash_set<std::string_view>>;

// `modules` is not empty.
std::string_view LayerAmong(const std::vector<std::string_view>& modules,
                            const Siblings& siblings) {
  auto is_repeated = [&](std::string_view module) {
    return siblings.at(WithoutNumber(module)).size() > 1;
  };
  for (auto module = modules.rbegin() + 1; module != modules.rend(); ++module) {
    if (IsListElement(*module) && is_repeated(*module)) return *module;
  }
  for (std::string_view module : modules) {
    if (is_repeated(module)) return module;
  }
  return modules.back();
}

}  // namespace

std::vector<int> NumberLayers(absl::Span<const LayerMember> parameters) {
  Siblings siblings;
  for (const LayerMember& parameter : parameters) {
    for (std::string_view module : ModulesOf(parameter.name)) {
      siblings[WithoutNumber(module)].insert(module);
    }
  }
  absl::flat_hash_map<std::string_view, int> numbers;
  std::vector<int> layers;
  int count = 0;
  for (const LayerMember& parameter : parameters) {
    const std::vector<std::string_view> modules = ModulesOf(parameter.name);
    if (modules.empty()) {
      layers.push_back(parameter.is_matrix || layers.empty() ? count++ : layers.back());
      continue;
    }
    const auto [entry, added] = numbers.try_emplace(LayerAmong(modules, siblings), count);
    if (added) ++count;
    layers.push_back(entry->second);
  }
  return layers;
}

}  // namespace apcc
