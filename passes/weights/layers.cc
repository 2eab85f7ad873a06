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

// Empty if no module of the parameter is one of several numbered ones.
std::string_view RepeatedAmong(const std::vector<std::string_view>& modules,
                               const Siblings& siblings) {
  auto is_repeated = [&](std::string_view module) {
    return siblings.at(WithoutNumber(module)).size() > 1;
  };
  for (auto i = std::ssize(modules) - 2; i >= 0; --i) {
    if (IsListElement(modules[i]) && is_repeated(modules[i])) return modules[i];
  }
  for (std::string_view module : modules) {
    if (is_repeated(module)) return module;
  }
  return {};
}

// A list of parameters is no module of its own, so that `weights.3` and `biases.3` share an owner.
std::string_view OwnerOf(std::string_view name) {
  const std::vector<std::string_view> modules = ModulesOf(name);
  const size_t inner = IsListElement(name) ? 1 : 0;
  return modules.size() > inner ? modules[modules.size() - 1 - inner] : std::string_view();
}

}  // namespace

std::vector<int> NumberLayers(absl::Span<const LayerMember> parameters) {
  Siblings siblings;
  for (const LayerMember& parameter : parameters) {
    for (std::string_view module : ModulesOf(parameter.name)) {
      siblings[WithoutNumber(module)].insert(module);
    }
  }
  struct Latest {
    int layer = 0;
    bool has_matrix = false;
  };
  absl::flat_hash_map<std::string_view, Latest> latest;
  std::vector<int> layers;
  int count = 0;
  for (const LayerMember& parameter : parameters) {
    const std::string_view repeated = RepeatedAmong(ModulesOf(parameter.name), siblings);
    const std::string_view owner = repeated.empty() ? OwnerOf(parameter.name) : repeated;
    const auto [entry, added] = latest.try_emplace(owner);
    Latest& own = entry->second;
    // One module may hold all of a model's parameters.
    if (added || (repeated.empty() && parameter.is_matrix && (own.has_matrix || owner.empty()))) {
      own = {count++};
    }
    own.has_matrix |= parameter.is_matrix;
    layers.push_back(own.layer);
  }
  return layers;
}

}  // namespace apcc
