#include "passes/completion/propagation.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "passes/completion/factor_choice.h"
#include "passes/completion/known_choices.h"
#include "passes/completion/op_choice.h"
#include "passes/completion/placement.h"

namespace apcc::completion {
namespace {

// The innermost dimension of a layer's result that its weights lack. None if the op is no layer.
std::optional<int> SequenceDim(const Graph& graph, const std::vector<bool>& is_weight, int n) {
  const Node& node = graph[n];
  DimFactors of_weights;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i].node == Node::kConstant || !is_weight[node.operands[i].node]) continue;
    for (const DimFactors& dim : node.rule.operands[i]) {
      of_weights.insert(of_weights.end(), dim.begin(), dim.end());
    }
  }
  if (of_weights.empty() || is_weight[n]) return std::nullopt;
  for (int d = static_cast<int>(node.shape.size()); d-- > 0;) {
    if (node.shape[d] > 1 && !absl::c_linear_search(of_weights, node.rule.result[d][0])) return d;
  }
  return std::nullopt;
}

class Propagation {
 public:
  Propagation(const Graph& graph, const Mesh& default_mesh, ReshardPlanner& planner)
      : graph_(graph),
        known_(graph, planner),
        factors_(graph),
        causes_(graph),
        uses_(graph.size()),
        choices_(graph.size()),
        stale_(graph.size(), true),
        settled_(graph.size()),
        scatters_(graph.size()) {
    const std::vector<Mesh> meshes = PlaceOnMeshes(graph, default_mesh);
    for (int n = 0; n < std::ssize(graph); ++n) {
      const Node& node = graph[n];
      layouts_.push_back(Annotated(n, meshes[n]));
      for (int i = 0; i < std::ssize(node.operands); ++i) {
        if (node.operands[i].node != Node::kConstant) {
          uses_[node.operands[i].node].push_back({n, i});
        }
      }
    }
    // Users before producers, so that no annotation is taken for the effect of another.
    for (int n = static_cast<int>(graph.size()); n-- > 0;) causes_.Record(n, layouts_[n], n);
  }

  void Sweep() {
    const int count = static_cast<int>(graph_.size());
    // A dimension only ever gains axes, so this ends.
    for (bool grew = true; grew;) {
      grew = false;
      for (int n = 0; n < count; ++n) {
        CatchUp(n);
        if (Produced(n).dims == layouts_[n].dims) continue;
        grew |= SetLayout(n, Extended(graph_[n], layouts_[n], Produced(n)), n);
      }
      for (int n = count; n-- > 0;) grew |= LearnFromUses(n);
    }
  }

  void SplitSequences(std::string_view axis_name) {
    const std::vector<bool> is_weight = FindWeights(graph_);
    for (int n = 0; n < std::ssize(graph_); ++n) {
      const Mesh& mesh = layouts_[n].mesh;
      const std::optional<int> axis = mesh.FindAxis(axis_name);
      settled_[n] = axis && Current(n).assignment.Uses({mesh.WholeAxis(*axis)});
    }
    for (int n = 0; n < std::ssize(graph_); ++n) {
      if (!settled_[n]) {
        layouts_[n] = Annotated(n, layouts_[n].mesh);
        stale_[n] = true;
        continue;
      }
      const std::optional<int> dim = SequenceDim(graph_, is_weight, n);
      Sharding layout = Produced(n);
      const AxisRef axis = layout.mesh.WholeAxis(layout.mesh.FindAxis(axis_name).value_or(0));
      if (!dim || !absl::c_linear_search(layout.partial, axis)) continue;
      layout.dims[*dim] = factors_.SplitInnermost(n, *dim, layout.dims[*dim], axis);
      layouts_[n] = layout.Reduced();
      scatters_[n] = true;
      causes_.Record(n, layouts_[n], n);
    }
    Sweep();
  }

  // What users wanted was a hint. A result stays as its op leaves it, and they reshard it.
  std::vector<NodeLayouts> Settle() {
    std::vector<NodeLayouts> result(graph_.size());
    for (int n = 0; n < std::ssize(graph_); ++n) {
      const Node& node = graph_[n];
      CatchUp(n);
      result[n].operands.assign(Current(n).operands.begin(), Current(n).operands.end());
      result[n].result =
          node.spec ? Extended(node, layouts_[n], Produced(n)) : Produced(n).Reduced();
      if (scatters_[n]) {
        result[n].scattered = layouts_[n];
      } else {
        SetLayout(n, result[n].result, n);
      }
      result[n].causes = causes_.Of(n);
    }
    return result;
  }

 private:
  struct Use {
    int node;
    int operand;
  };

  Sharding Annotated(int n, const Mesh& mesh) {
    const Node& node = graph_[n];
    Sharding layout = Sharding::Replicated(mesh, node.shape);
    for (int d = 0; node.spec && d < std::ssize(node.shape); ++d) {
      const ShardingSpec::Dim& dim = node.spec->dims[d];
      if (dim.axes.empty()) continue;
      layout.dims[d] = dim.exact ? *dim.exact : factors_.Choose(n, d, dim.axes);
    }
    return layout;
  }

  bool SetLayout(int n, Sharding layout, int through) {
    if (layout == layouts_[n]) return false;
    causes_.Record(n, layout, through);
    layouts_[n] = std::move(layout);
    for (const Use& use : uses_[n]) {
      if (!HasManyOperands(graph_[use.node])) stale_[use.node] = true;
    }
    stale_[n] = true;
    return true;
  }

  // An op of many operands chooses once in a sweep, and not again for each that changes.
  void CatchUp(int n) {
    if (HasManyOperands(graph_[n])) stale_[n] = true;
  }

  const Choice& Current(int n) {
    if (stale_[n] && !settled_[n]) choices_[n] = &known_.Of(layouts_, n);
    stale_[n] = false;
    return *choices_[n];
  }

  const Sharding& Produced(int n) { return Current(n).result; }

  // Splits a value as one of its users wants it, unless another user would then have to gather it
  // or to reduce. Slicing is free, so a whole value suits everybody.
  bool LearnFromUses(int n) {
    bool grew = false;
    // Every layer that reads a shared value makes the same offer.
    std::vector<std::pair<size_t, Sharding>> refused;
    for (const Use& use : uses_[n]) {
      if (Current(use.node).operands[use.operand] == layouts_[n]) continue;
      const Sharding wanted =
          Carried(graph_[use.node], Current(use.node).operands[use.operand], layouts_[n].mesh);
      for (size_t d = 0; d < wanted.dims.size(); ++d) {
        if (AddedAxes(layouts_[n].dims[d], wanted.dims[d]).empty()) continue;
        Sharding offer = layouts_[n];
        offer.dims[d] = wanted.dims[d];
        offer = Extended(graph_[n], layouts_[n], offer);
        if (absl::c_linear_search(refused, std::pair(d, offer))) continue;
        if (std::ranges::all_of(uses_[n], [&](const Use& u) { return Accepts(u, offer, d); }) &&
            SetLayout(n, offer, use.node)) {
          grew = true;
          refused.clear();
        } else {
          refused.emplace_back(d, std::move(offer));
        }
      }
    }
    return grew;
  }

  bool Accepts(const Use& use, const Sharding& offer, size_t dim) {
    const Mesh& mesh = layouts_[use.node].mesh;
    const Sharding local = Carried(graph_[use.node], offer, mesh);
    const Assignment& before = Current(use.node).assignment;
    const TensorFactors& factors = graph_[use.node].rule.operands[use.operand];
    if (before.LayoutOf(factors[dim]) == local.dims[dim]) return true;
    if (settled_[use.node] || !IsOpen(graph_[use.node], dim)) return false;
    if (HasManyOperands(graph_[use.node])) {
      const Axes added = AddedAxes(before.LayoutOf(factors[dim]), local.dims[dim]);
      return !added.empty() && !before.Uses(added) && absl::c_all_of(factors[dim], [&](int f) {
        return graph_[use.node].rule.kinds[f] == FactorKind::kParallel;
      });
    }
    Assignment after = before;
    Absorb(graph_[use.node].rule, after, factors, local.dims);
    return after.LayoutOf(factors[dim]) == local.dims[dim] &&
           after.Result(mesh).partial == Produced(use.node).partial;
  }

  const Graph& graph_;
  KnownChoices known_;
  FactorChoice factors_;
  Causes causes_;
  std::vector<std::vector<Use>> uses_;
  std::vector<Sharding> layouts_;
  std::vector<const Choice*> choices_;
  // Whether a layout changed since the node's assignment was chosen.
  std::vector<bool> stale_;
  // Whether the node is in a tensor-parallel region, and whether it ends one.
  std::vector<bool> settled_;
  std::vector<bool> scatters_;
};

}  // namespace

std::vector<NodeLayouts> Complete(const Graph& graph, const Mesh& default_mesh,
                                  ReshardPlanner& planner, std::string_view sequence_axis) {
  Propagation propagation(graph, default_mesh, planner);
  propagation.Sweep();
  if (!sequence_axis.empty()) propagation.SplitSequences(sequence_axis);
  return propagation.Settle();
}

}  // namespace apcc::completion
