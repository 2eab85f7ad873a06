#include "passes/blocks/module_blocks.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <string>

namespace apcc {
namespace {

using Kind = LayerNode::Kind;

struct Module {
  std::string_view path;
  // By the last part of their paths.
  std::map<std::string_view, Module> children;
  // These count the modules inside it too.
  int products = 0;
  bool nonlinear = false;
  int least_depth = std::numeric_limits<int>::max();
  int most_depth = 0;
};

using Family = std::vector<const Module*>;

Module BuildTree(const LayerGraph& graph) {
  Module root;
  for (int i = 0; i < std::ssize(graph.nodes()); ++i) {
    const LayerNode& node = graph.nodes()[i];
    if (node.kind != Kind::kProduct && node.kind != Kind::kNonlinear) continue;
    Module* module = &root;
    for (std::string_view path : EnclosingModules(node.module)) {
      module = &module->children[path.substr(path.rfind('.') + 1)];
      module->path = path;
      module->nonlinear |= node.kind == Kind::kNonlinear;
      if (node.kind != Kind::kProduct) continue;
      ++module->products;
      module->least_depth = std::min(module->least_depth, graph.DepthOf(i));
      module->most_depth = std::max(module->most_depth, graph.DepthOf(i));
    }
  }
  return root;
}

// The children that could be blocks, grouped by their names without the number.
std::vector<Family> FamiliesOf(const Module& parent) {
  std::map<std::string_view, Family> by_stem;
  for (const auto& [name, child] : parent.children) {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    if (stem != name && child.products >= (child.nonlinear ? 1 : 2))
      by_stem[stem].push_back(&child);
  }
  std::vector<Family> families;
  for (auto& [stem, family] : by_stem) {
    // A list is one even with a single member.
    if (family.size() == 1 && !stem.empty()) continue;
    std::ranges::stable_sort(family, {}, &Module::least_depth);
    families.push_back(std::move(family));
  }
  return families;
}

// Whether both have products in a child of the same name, or neither has any in a child.
bool AreAlike(const Module& a, const Module& b) {
  bool any = false;
  for (const auto& [name, child] : a.children) {
    if (child.products == 0) continue;
    any = true;
    const auto other = b.children.find(name);
    if (other != b.children.end() && other->second.products > 0) return true;
  }
  return !any && a.products == b.products;
}

// Like blocks that run one after the other. Experts do not, and T5's sublayers are not alike.
bool IsChain(const Family& family) {
  auto breaks = [](const Module* a, const Module* b) {
    return std::min(a->products, b->products) < 2 || a->most_depth >= b->least_depth ||
           !AreAlike(*a, *b);
  };
  return family.size() > 1 && std::ranges::adjacent_find(family, breaks) == family.end();
}

int ProductsInChains(const Module& module) {
  std::set<const Module*> chained;
  for (const Family& family : FamiliesOf(module)) {
    if (IsChain(family)) chained.insert(family.begin(), family.end());
  }
  int products = 0;
  for (const auto& [name, child] : module.children) {
    products += chained.contains(&child) ? child.products : ProductsInChains(child);
  }
  return products;
}

void CollectBlocks(const Module& parent, std::set<std::string_view>& paths) {
  for (const Family& family : FamiliesOf(parent)) {
    for (const Module* member : family) {
      if (3 * ProductsInChains(*member) < 2 * member->products) paths.insert(member->path);
    }
  }
  for (const auto& [name, child] : parent.children) {
    if (!paths.contains(child.path)) CollectBlocks(child, paths);
  }
}

}  // namespace

std::vector<std::string_view> EnclosingModules(std::string_view path) {
  std::vector<std::string_view> modules;
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end == path.size() || path[end] == '.') modules.push_back(path.substr(0, end));
  }
  return modules;
}

std::vector<LayerBlock> FindCalls(const LayerGraph& graph,
                                  absl::FunctionRef<std::string_view(std::string_view)> owner) {
  std::vector<LayerBlock> calls;
  bool open = false;
  // The open call's first product by a weight. Paths do not tell calls in a row apart, but that
  // weight comes round again.
  int first = -1;
  int product = -1;
  for (int i = 0; i < std::ssize(graph.nodes()); ++i) {
    const LayerNode& node = graph.nodes()[i];
    if (node.kind == Kind::kTransfer) continue;
    if (node.kind == Kind::kProduct) ++product;
    const std::string_view name = owner(node.module);
    if (name.empty()) {
      open &= node.kind != Kind::kProduct;
      continue;
    }
    if (!open || calls.back().name != name) {
      calls.push_back({std::string(name), i});
      open = true;
      first = -1;
    } else if (first >= 0 && node.weight == graph.nodes()[first].weight &&
               graph.DepthOf(i) > graph.DepthOf(first)) {
      calls.back().end = graph.CutBefore(product);
      calls.push_back({std::string(name), graph.CutBefore(product)});
      first = -1;
    }
    if (first < 0 && node.weight >= 0) first = i;
    calls.back().end = i + 1;
  }
  return calls;
}

std::vector<LayerBlock> FindModuleBlocks(const LayerGraph& graph) {
  std::set<std::string_view> paths;
  CollectBlocks(BuildTree(graph), paths);
  return FindCalls(graph, [&](std::string_view path) {
    for (std::string_view module : EnclosingModules(path)) {
      if (paths.contains(module)) return module;
    }
    return std::string_view();
  });
}

}  // namespace apcc
