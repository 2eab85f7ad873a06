#include "runtime/cuda/fused/problem.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace apcc::cuda::fused {

Problem Problem::For(const plan::Instruction& instruction, absl::Span<const int> input_alignments,
                     absl::Span<const int> output_alignments) {
  const auto& fused = std::get<plan::Fused>(instruction.operation);
  const std::vector<plan::View>& outputs = instruction.outputs;
  Problem problem{.shape = outputs[0].shape, .row_rank = fused.row_rank};

  std::vector<int> uses(fused.expression->nodes.size());
  for (const plan::Expression::Node& node : fused.expression->nodes) {
    for (const int argument : node.arguments) ++uses[argument];
    problem.Add(node);
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const plan::Expression::Store& store = fused.expression->stores[i];
    ++uses[store.node];
    problem.stores.push_back(
        {store.node,
         {{Place::Kind::kOutput, i}, outputs[i].type, output_alignments[i], outputs[i].strides},
         store.accumulate,
         store.per_row});
  }
  for (size_t node = 0; node < uses.size(); ++node) problem.nodes[node].shared = uses[node] > 1;

  for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
    const plan::View& view = instruction.inputs[i];
    const auto same = std::ranges::find_if(outputs, [&](const plan::View& output) {
      return output.buffer == view.buffer && output.offset == view.offset;
    });
    const Place place = same == outputs.end() ? Place{Place::Kind::kInput, i}
                                              : Place{Place::Kind::kOutput, same - outputs.begin()};
    problem.inputs.push_back({place, view.type, input_alignments[i], view.strides});
  }
  return problem;
}

int64_t Problem::Count(Dimensions dimensions) const {
  return ElementCount(
      {shape.data() + dimensions.begin, static_cast<size_t>(dimensions.end - dimensions.begin)});
}

bool Problem::ReducesRows() const { return std::ranges::any_of(nodes, IsReduction); }

int Problem::Add(const plan::Expression::Node& node) {
  nodes.push_back({node});
  return static_cast<int>(nodes.size()) - 1;
}

int Problem::AddInput(const Operand& operand) {
  const int node = Add({});
  ReplaceByInput(node, operand);
  return node;
}

void Problem::ReplaceByInput(int node, const Operand& operand) {
  nodes[node] = {{.type = operand.type, .input = static_cast<int>(inputs.size())}};
  inputs.push_back(operand);
}

void Problem::Prune() {
  std::vector<bool> needed(nodes.size());
  for (const Store& store : stores) needed[store.node] = true;
  for (size_t node = nodes.size(); node-- > 0;) {
    if (!needed[node]) continue;
    for (const int argument : nodes[node].arguments) needed[argument] = true;
  }

  const std::vector<Node> old_nodes = std::exchange(nodes, {});
  const std::vector<Operand> old_inputs = std::exchange(inputs, {});
  std::vector<int> renumbered(old_nodes.size());
  for (size_t old = 0; old < old_nodes.size(); ++old) {
    if (!needed[old]) continue;
    renumbered[old] = static_cast<int>(nodes.size());
    Node& node = nodes.emplace_back(old_nodes[old]);
    for (int& argument : node.arguments) argument = renumbered[argument];
    if (node.kind == Node::Kind::kInput) ReplaceByInput(renumbered[old], old_inputs[node.input]);
  }
  for (Store& store : stores) store.node = renumbered[store.node];
}

bool IsReduction(const Node& node) { return node.kind == Node::Kind::kRowReduction; }

}  // namespace apcc::cuda::fused
