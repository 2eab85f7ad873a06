#include "compiler/profile/calls.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "support/names/module_path.h"

namespace apcc::profile {
namespace {

constexpr int kNoCall = -1;

// The TorchScript exporter names the second call of "fc" "fc_1", which could be a module too.
class RepeatedCalls {
 public:
  explicit RepeatedCalls(const ModelFacts& facts) {
    for (const ParameterFacts& parameter : facts.parameters) {
      for (std::string_view name : parameter.names) {
        while (!name.empty()) holders_.insert(name = ParentPath(name));
      }
    }
  }

  // Takes the nodes in order.
  std::string_view PathOf(const NodeFacts& node) {
    std::string_view path = node.module;
    const size_t mark = path.rfind('_');
    const bool is_numbered = node.name.starts_with('/') && mark != std::string_view::npos &&
                             std::ranges::all_of(path.substr(mark + 1), absl::ascii_isdigit);
    if (is_numbered && !holders_.contains(path) && ops_.contains({path.substr(0, mark), node.op})) {
      path = path.substr(0, mark);
    }
    ops_.insert({path, node.op});
    return path;
  }

 private:
  absl::flat_hash_set<std::string_view> holders_;
  absl::flat_hash_set<std::pair<std::string_view, std::string_view>> ops_;
};

int AddPathless(const ModelFacts& facts, const NodeFacts& node, ModuleTree& tree) {
  for (const int parameter : node.parameters) {
    const std::string_view path = ParentPath(facts.parameters[parameter].names[0]);
    if (!path.empty()) return tree.Add(path);
  }
  const int module = tree.Add(PathOfNodeName(node.name));
  tree[module].class_name = node.op;
  return module;
}

// The nodes of one call, where a leaf was called several times in a row. An exporter need not mark
// that, but the same ops on the same parameters then come round again.
size_t NodesPerCall(const ModelFacts& facts, absl::Span<const int> nodes) {
  auto are_alike = [&](int a, int b) {
    return facts.nodes[a].op == facts.nodes[b].op &&
           facts.nodes[a].parameters == facts.nodes[b].parameters;
  };
  if (std::ranges::all_of(nodes, [&](int n) { return facts.nodes[n].parameters.empty(); })) {
    return nodes.size();
  }
  size_t period = 1;
  while (nodes.size() % period != 0 ||
         !std::equal(nodes.begin() + period, nodes.end(), nodes.begin(), are_alike)) {
    ++period;
  }
  return period;
}

std::vector<ModuleCall> SeparateRepeats(const ModelFacts& facts, const ModuleTree& tree,
                                        absl::Span<const ModuleCall> runs) {
  std::vector<ModuleCall> calls;
  for (const ModuleCall& run : runs) {
    const size_t period =
        tree[run.module].children.empty() ? NodesPerCall(facts, run.nodes) : run.nodes.size();
    for (size_t i = 0; i < run.nodes.size(); ++i) {
      if (i % period == 0) calls.push_back({run.module});
      const std::vector<int>& parameters = facts.nodes[run.nodes[i]].parameters;
      ModuleCall& call = calls.back();
      call.nodes.push_back(run.nodes[i]);
      call.parameters.insert(call.parameters.end(), parameters.begin(), parameters.end());
    }
  }
  return calls;
}

void KeepDistinct(std::vector<int>& indices) {
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
}

void FindOperandsAndResults(const ModelFacts& facts, std::vector<ModuleCall>& calls) {
  std::vector<int> givers(facts.values.size(), kNoCall);
  std::vector<bool> leaves(facts.values.size());
  for (int c = 0; c < std::ssize(calls); ++c) {
    for (const int n : calls[c].nodes) {
      for (const int value : facts.nodes[n].reads) {
        if (givers[value] == c || facts.nodes[n].only_updates) continue;
        leaves[value] = true;
        calls[c].operands.push_back(value);
      }
      for (const int value : facts.nodes[n].gives) givers[value] = c;
    }
  }
  for (int value = 0; value < std::ssize(givers); ++value) {
    if (givers[value] != kNoCall && (leaves[value] || facts.values[value].is_output)) {
      calls[givers[value]].results.push_back(value);
    }
  }
}

}  // namespace

std::vector<int> AddNodeModules(const ModelFacts& facts, ModuleTree& tree) {
  const bool has_paths =
      std::ranges::any_of(facts.nodes, [](const NodeFacts& node) { return !node.module.empty(); });
  RepeatedCalls repeated(facts);
  std::vector<int> modules;
  for (const NodeFacts& node : facts.nodes) {
    modules.push_back(has_paths ? tree.Add(repeated.PathOf(node)) : AddPathless(facts, node, tree));
    if (has_paths && !node.module_class.empty())
      tree[modules.back()].class_name = node.module_class;
  }
  return modules;
}

std::vector<int> NodesOfOrigins(const proto::Plan& plan, const ModelFacts& facts) {
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, int> named;
  for (int n = 0; n < std::ssize(facts.nodes); ++n) {
    named.try_emplace({facts.nodes[n].name, facts.nodes[n].module}, n);
  }
  std::vector<int> nodes;
  for (const proto::Origin& origin : plan.origins()) {
    const auto found = named.find({origin.name(), origin.module()});
    nodes.push_back(found == named.end() ? -1 : found->second);
  }
  return nodes;
}

std::vector<ModuleCall> FindCalls(const ModelFacts& facts, const ModuleTree& tree,
                                  absl::Span<const int> node_modules, int depth) {
  std::vector<bool> calls_others(tree.size());
  std::vector<ModuleCall> calls;
  for (int n = 0; n < std::ssize(facts.nodes); ++n) {
    const NodeFacts& node = facts.nodes[n];
    int module = node_modules[n];
    while (tree[module].depth > depth) module = tree[module].parent;
    for (int i = tree[module].parent; i >= 0; i = tree[i].parent) calls_others[i] = true;
    const bool is_called_again =
        n > 0 && module == node_modules[n] && module == node_modules[n - 1] &&
        tree[module].children.empty() &&
        (node.call != facts.nodes[n - 1].call || node.module != facts.nodes[n - 1].module);
    if (calls.empty() || calls.back().module != module || is_called_again)
      calls.push_back({module});
    calls.back().nodes.push_back(n);
  }
  calls = SeparateRepeats(facts, tree, calls);
  FindOperandsAndResults(facts, calls);
  for (ModuleCall& call : calls) {
    call.is_leaf = !calls_others[call.module];
    KeepDistinct(call.operands);
    KeepDistinct(call.parameters);
  }
  std::erase_if(calls, [&](const ModuleCall& call) {
    return !call.is_leaf &&
           std::ranges::all_of(call.nodes, [&](int n) { return facts.nodes[n].is_view; });
  });
  return calls;
}

}  // namespace apcc::profile
