#include "compiler/profile/module_tree.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "support/names/module_path.h"

namespace apcc::profile {
namespace {

// Deeper parts of a path stay in one name, which bounds every walk over the tree.
constexpr int kMostDepth = 64;

}  // namespace

Work& Work::operator+=(const Work& more) {
  macs += more.macs;
  other_flops += more.other_flops;
  return *this;
}

Times& Times::operator+=(const Times& more) {
  forward += more.forward;
  backward += more.backward;
  update += more.update;
  communication += more.communication;
  return *this;
}

Costs& Costs::operator+=(const Costs& more) {
  forward += more.forward;
  backward += more.backward;
  activation_bytes += more.activation_bytes;
  estimated += more.estimated;
  measured += more.measured;
  measured_rank_seconds += more.measured_rank_seconds;
  return *this;
}

std::string_view Module::name() const { return std::string_view(path).substr(path.rfind('.') + 1); }

ModuleTree::ModuleTree() : modules_(1), by_path_{{"", kRoot}} {}

int ModuleTree::Add(std::string_view path) {
  if (const std::optional<int> known = Find(path)) return *known;
  int module = kRoot;
  for (size_t end = 0; end < path.size();) {
    const int parent = module;
    const int depth = modules_[parent].depth + 1;
    end = depth < kMostDepth ? std::min(path.find('.', end + 1), path.size()) : path.size();
    const auto [entry, added] = by_path_.try_emplace(path.substr(0, end), size());
    module = entry->second;
    if (!added) continue;
    modules_.push_back({.path = entry->first, .parent = parent, .depth = depth});
    modules_[parent].children.push_back(module);
  }
  return module;
}

std::optional<int> ModuleTree::Find(std::string_view path) const {
  const auto found = by_path_.find(path);
  return found == by_path_.end() ? std::nullopt : std::optional(found->second);
}

int ModuleTree::FindNearest(std::string_view path) const {
  while (!by_path_.contains(path)) path = ParentPath(path);
  return by_path_.at(path);
}

void ModuleTree::AddParameter(Parameter parameter, const std::vector<std::string>& names,
                              const std::vector<int>& readers) {
  std::vector<int>& owners = parameter.modules;
  for (const std::string& name : names) {
    if (FindNearest(ParentPath(name)) != kRoot) owners.push_back(Add(ParentPath(name)));
  }
  if (owners.empty()) owners = readers;
  if (owners.empty()) owners.push_back(Add(ParentPath(parameter.name)));
  std::ranges::sort(owners);
  owners.erase(std::ranges::unique(owners).begin(), owners.end());
  for (const int owner : owners) {
    modules_[owner].parameters.push_back(static_cast<int>(parameters_.size()));
  }
  parameters_.push_back(std::move(parameter));
}

void ModuleTree::Ignore(int module) {
  modules_[module].ignored = true;
  for (const int child : modules_[module].children) Ignore(child);
}

void ModuleTree::AddUp() {
  for (Module& module : modules_) {
    module.total = module.ignored ? Costs() : module.own;
    module.parameter_count = module.trained_count = 0;
  }
  for (int i = size() - 1; i > kRoot; --i) modules_[modules_[i].parent].total += modules_[i].total;
  for (const Parameter& parameter : parameters_) {
    absl::flat_hash_set<int> counted;
    for (const int owner : parameter.modules) {
      if (modules_[owner].ignored) continue;
      for (int i = owner; i >= kRoot && counted.insert(i).second; i = modules_[i].parent) {
        modules_[i].parameter_count += parameter.elements;
        if (parameter.trained) modules_[i].trained_count += parameter.elements;
      }
    }
  }
}

std::string PathOfNodeName(std::string_view name) {
  return absl::StrJoin(absl::StrSplit(name, absl::ByAnyChar("/."), absl::SkipEmpty()), ".");
}

}  // namespace apcc::profile
