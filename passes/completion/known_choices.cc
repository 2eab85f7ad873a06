#include "passes/completion/known_choices.h"

#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/completion/op_choice.h"

namespace apcc::completion {
namespace {

// All that ChooseAssignment reads of a node and its operands, apart from their layouts.
auto LikenessOf(const Graph& graph, const Node& node) {
  // Whether it is fixed; and unless it is a constant, its type and whether it is a parameter.
  absl::InlinedVector<std::pair<bool, std::optional<std::pair<ElementType, bool>>>, 3> operands;
  for (const Node::Operand& operand : node.operands) {
    auto& [fixed, source] = operands.emplace_back(operand.fixed, std::nullopt);
    if (operand.node == Node::kConstant) continue;
    source = {graph[operand.node].type, graph[operand.node].is_parameter};
  }
  absl::InlinedVector<bool, 8> open;
  for (size_t d = 0; d < node.shape.size(); ++d) open.push_back(IsOpen(node, d));
  const FactorRule& rule = node.rule;
  return std::tuple(
      std::tie(rule.sizes, rule.kinds, rule.operands, rule.result, rule.windows, rule.last_resort),
      std::tie(node.type, node.matmul_flops, node.free_sum, node.follows_names),
      node.spec.has_value(), std::move(open), std::move(operands));
}

}  // namespace

KnownChoices::KnownChoices(const Graph& graph, ReshardPlanner& planner)
    : graph_(graph), planner_(planner) {
  absl::flat_hash_map<decltype(LikenessOf(graph, graph[0])), const Node*> first;
  first_alike_.reserve(graph.size());
  for (const Node& node : graph) {
    first_alike_.push_back(first.try_emplace(LikenessOf(graph, node), &node).first->second);
  }
}

const Choice& KnownChoices::Of(const std::vector<Sharding>& layouts, int node) {
  auto interned = [&](int n) { return &*layouts_.insert(layouts[n]).first; };
  decltype(choices_)::key_type key = {first_alike_[node], interned(node)};
  for (const Node::Operand& operand : graph_[node].operands) {
    if (operand.node != Node::kConstant) key.push_back(interned(operand.node));
  }
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;

  Choice choice{ChooseAssignment(graph_, layouts, node, planner_)};
  const Mesh& mesh = layouts[node].mesh;
  for (int i = 0; i < std::ssize(graph_[node].operands); ++i) {
    choice.operands.push_back(choice.assignment.Operand(mesh, i));
  }
  choice.result = choice.assignment.Result(mesh);
  return choices_.emplace(std::move(key), std::move(choice)).first->second;
}

}  // namespace apcc::completion
