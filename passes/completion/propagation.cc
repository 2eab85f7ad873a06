#include "passes/completion/propagation.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "passes/completion/factor_choice.h"
#include "passes/completion/placement.h"

namespace apcc::completion {
namespace {

class Propagation {
 public:
  Propagation(const Graph& graph, const Mesh& default_mesh, ReshardPlanner& planner)
      : graph_(graph), planner_(planner), uses_(graph.size()), stale_(graph.size(), true) {
    const std::vector<Mesh> meshes = PlaceOnMeshes(graph, default_mesh);
    FactorChoice factors(graph);
    for (int n = 0; n < std::ssize(graph); ++n) {
      const Node& node = graph[n];
      assignments_.emplace_back(node.rule);
      Sharding& layout = layouts_.emplace_back(Sharding::Replicated(meshes[n], node.shape));
      for (int d = 0; node.spec && d < std::ssize(node.shape); ++d) {
        const ShardingSpec::Dim& dim = node.spec->dims[d];
        if (dim.axes.empty()) continue;
        layout.dims[d] = dim.exact ? *dim.exact : factors.Choose(n, d, dim.axes);
      }
      for (int i = 0; i < std::ssize(node.operands); ++i) {
        if (node.operands[i].node != Node::kConstant)
          uses_[node.operands[i].node].push_back({n, i});
      }
    }
  }

  std::vector<NodeLayouts> Run() {
    const int count = static_cast<int>(graph_.size());
    // A dimension changes at most once, from whole to split, so this ends.
    for (bool grew = true; grew;) {
      grew = false;
      for (int n = 0; n < count; ++n) grew |= SetLayout(n, Extended(n, Produced(n)));
      for (int n = count; n-- > 0;) grew |= LearnFromUses(n);
    }

    // What users wanted was a hint. A result stays as its op leaves it, and they reshard it.
    std::vector<NodeLayouts> result(count);
    for (int n = 0; n < count; ++n) {
      const Node& node = graph_[n];
      for (int i = 0; i < std::ssize(node.operands); ++i) {
        result[n].operands.push_back(Current(n).Operand(layouts_[n].mesh, i));
      }
      result[n].result = node.spec ? Extended(n, Produced(n)) : Produced(n).Reduced();
      if (result[n].result != layouts_[n]) Relayout(n, result[n].result);
    }
    return result;
  }

 private:
  struct Use {
    int node;
    int operand;
  };

  bool IsOpen(int n, size_t dim) const {
    const std::optional<ShardingSpec>& spec = graph_[n].spec;
    return !spec || spec->dims[dim].open;
  }

  // The node's layout, with its undecided dimensions taken from `offer` where the axes are free.
  Sharding Extended(int n, const Sharding& offer) const {
    Sharding layout = layouts_[n];
    for (size_t d = 0; d < layout.dims.size(); ++d) {
      if (!offer.dims[d].IsWhole() && layout.dims[d].IsWhole() && IsOpen(n, d) &&
          !AnyOverlap(layout.SplitAxes(), offer.dims[d].axes())) {
        layout.dims[d] = offer.dims[d];
      }
    }
    return layout;
  }

  void Relayout(int n, Sharding layout) {
    layouts_[n] = std::move(layout);
    for (const Use& use : uses_[n]) stale_[use.node] = true;
  }

  bool SetLayout(int n, Sharding layout) {
    if (layout == layouts_[n]) return false;
    Relayout(n, std::move(layout));
    stale_[n] = true;
    return true;
  }

  const Assignment& Current(int n) {
    if (stale_[n]) assignments_[n] = Choose(n);
    stale_[n] = false;
    return assignments_[n];
  }

  Sharding Produced(int n) { return Current(n).Result(layouts_[n].mesh); }

  // Splits a value as one of its users wants it, unless another user would then have to gather it
  // or to reduce. Slicing is free, so a whole value suits everybody.
  bool LearnFromUses(int n) {
    bool grew = false;
    for (const Use& use : uses_[n]) {
      const Sharding wanted = Translate(
          Current(use.node).Operand(layouts_[use.node].mesh, use.operand), layouts_[n].mesh);
      for (size_t d = 0; d < wanted.dims.size(); ++d) {
        if (wanted.dims[d].IsWhole() || !layouts_[n].dims[d].IsWhole()) continue;
        Sharding offer = layouts_[n];
        offer.dims[d] = wanted.dims[d];
        offer = Extended(n, offer);
        if (std::ranges::all_of(uses_[n], [&](const Use& u) { return Accepts(u, offer, d); })) {
          grew |= SetLayout(n, std::move(offer));
        }
      }
    }
    return grew;
  }

  bool Accepts(const Use& use, const Sharding& offer, size_t dim) {
    const Mesh& mesh = layouts_[use.node].mesh;
    const Sharding local = Translate(offer, mesh);
    const Assignment& before = Current(use.node);
    const TensorFactors& factors = graph_[use.node].rule.operands[use.operand];
    if (before.LayoutOf(factors[dim]) == local.dims[dim]) return true;
    if (!IsOpen(use.node, dim)) return false;
    Assignment after = before;
    after.Adopt(factors, local.dims);
    return after.LayoutOf(factors[dim]) == local.dims[dim] &&
           after.Result(mesh).partial == before.Result(mesh).partial;
  }

  // Each of the op's tensors has a say: first with the others filling in, then alone.
  Assignment Choose(int n) {
    const Node& node = graph_[n];
    std::vector<std::pair<const TensorFactors*, Sharding>> voices;
    Assignment fixed(node.rule);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i].node == Node::kConstant) continue;
      voices.emplace_back(&node.rule.operands[i],
                          Translate(layouts_[node.operands[i].node], layouts_[n].mesh));
      if (node.operands[i].fixed) fixed.Adopt(*voices.back().first, voices.back().second.dims);
    }
    // A spec's node only names a layout, so its own comes first.
    voices.emplace(node.spec ? voices.begin() : voices.end(), &node.rule.result, layouts_[n]);

    auto candidate = [&](size_t first, bool alone) {
      Assignment assignment = fixed;
      assignment.Adopt(*voices[first].first, voices[first].second.dims);
      for (size_t v = 0; v < voices.size() && !alone; ++v) {
        if (v != first) assignment.Adopt(*voices[v].first, voices[v].second.dims);
      }
      return assignment;
    };
    Assignment best = candidate(0, /*alone=*/false);
    // With no conflict the op runs as its tensors lie, even if that leaves a partial result.
    if (node.spec || (Overrides(n, best) == 0 && ReshardSeconds(n, best, false) == 0)) return best;

    std::pair<int, double> least = Price(n, best);
    auto consider = [&](Assignment assignment) {
      const std::pair<int, double> price = Price(n, assignment);
      if (price < least) std::tie(least, best) = std::pair(price, std::move(assignment));
    };
    for (size_t v = 1; v < voices.size(); ++v) consider(candidate(v, /*alone=*/false));
    for (size_t v = 0; v < voices.size(); ++v) consider(candidate(v, /*alone=*/true));
    consider(fixed);
    return best;
  }

  // How many fixed operands the op would not take as they arrive.
  int Overrides(int n, const Assignment& assignment) const {
    int count = 0;
    for (int i = 0; i < std::ssize(graph_[n].operands); ++i) {
      const Node::Operand& operand = graph_[n].operands[i];
      if (operand.fixed && assignment.Operand(layouts_[n].mesh, i) != layouts_[operand.node]) {
        ++count;
      }
    }
    return count;
  }

  // What it costs to bring the operands to the op, and its result to where it is wanted.
  double ReshardSeconds(int n, const Assignment& assignment, bool unavoidable_too) {
    const Node& node = graph_[n];
    const Mesh& mesh = layouts_[n].mesh;
    auto seconds = [&](const Sharding& from, const Sharding& to, ElementType type) {
      return from == to ? 0 : planner_.Plan(from, to, ByteWidth(type)).seconds;
    };
    double total = 0;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const int source = node.operands[i].node;
      if (source == Node::kConstant) continue;
      total += seconds(unavoidable_too ? layouts_[source] : Translate(layouts_[source], mesh),
                       assignment.Operand(mesh, i), graph_[source].type);
    }
    const Sharding produced = assignment.Result(mesh);
    return total + seconds(unavoidable_too ? produced : produced.Reduced(), Extended(n, produced),
                           node.type);
  }

  std::pair<int, double> Price(int n, const Assignment& assignment) {
    const Node& node = graph_[n];
    const double flops = node.matmul_flops / static_cast<double>(assignment.ways());
    return {Overrides(n, assignment), ReshardSeconds(n, assignment, true) +
                                          planner_.cluster().KernelSeconds(flops, node.type, 0)};
  }

  const Graph& graph_;
  ReshardPlanner& planner_;
  std::vector<std::vector<Use>> uses_;
  std::vector<Sharding> layouts_;
  std::vector<Assignment> assignments_;
  // Whether a layout changed since the node's assignment was chosen.
  std::vector<bool> stale_;
};

}  // namespace

std::vector<NodeLayouts> Complete(const Graph& graph, const Mesh& default_mesh,
                                  ReshardPlanner& planner) {
  return Propagation(graph, default_mesh, planner).Run();
}

}  // namespace apcc::completion
