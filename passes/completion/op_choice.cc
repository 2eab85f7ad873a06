#include "passes/completion/op_choice.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "ir/layout/axis_sets.h"

namespace apcc::completion {
namespace {

// The parallel factors, first those that split the most of the operands' elements.
std::vector<int> FactorsByReach(const FactorRule& rule) {
  std::vector<double> reach(rule.sizes.size());
  for (const TensorFactors& tensor : rule.operands) {
    // Vectors and masks are too small to decide.
    if (tensor.size() < 3) continue;
    double elements = 1;
    for (const DimFactors& dim : tensor) {
      for (int factor : dim) elements *= static_cast<double>(rule.sizes[factor]);
    }
    for (const DimFactors& dim : tensor) {
      for (int factor : dim) reach[factor] += elements;
    }
  }
  // Of equals the inner one goes first, which is the heads and not the examples.
  std::vector<int> factors;
  for (int factor = static_cast<int>(reach.size()); factor-- > 0;) {
    if (rule.kinds[factor] == FactorKind::kParallel && factor != rule.last_resort) {
      factors.push_back(factor);
    }
  }
  std::ranges::stable_sort(factors, std::greater(), [&](int factor) { return reach[factor]; });
  return factors;
}

// Moves the axes of the rule's last resort onto other factors, if they divide those evenly.
Assignment AvoidLastResort(const FactorRule& rule, Assignment given) {
  if (!rule.last_resort || given.factor(*rule.last_resort).IsWhole()) return given;
  std::vector<DimLayout> layouts;
  layouts.reserve(rule.sizes.size());
  for (int f = 0; f < std::ssize(rule.sizes); ++f) layouts.push_back(given.factor(f));
  const Axes displaced =
      std::exchange(layouts[*rule.last_resort], DimLayout(rule.sizes[*rule.last_resort])).axes();
  for (AxisRef left : displaced) {
    for (int factor : FactorsByReach(rule)) {
      DimLayout::Factors parts = layouts[factor].factors();
      const int64_t ways = std::gcd(parts.back().LargestChunk(), left.size);
      if (!parts.back().IsEven() || ways == 1) continue;
      left.size /= ways;
      parts.back().axes.push_back({left.axis, ways, left.stride * left.size});
      layouts[factor] = DimLayout(parts);
    }
    if (left.size > 1) return given;
  }
  Assignment moved(rule);
  for (int f = 0; f < std::ssize(layouts); ++f) moved.Split(f, std::move(layouts[f]));
  return moved;
}

class Chooser {
 public:
  Chooser(const Graph& graph, const std::vector<Sharding>& layouts, int n, ReshardPlanner& planner)
      : graph_(graph), layouts_(layouts), node_(graph[n]), layout_(layouts[n]), planner_(planner) {}

  // Each of the op's tensors has a say: first with the others filling in, then alone.
  Assignment Choose() {
    std::vector<std::pair<const TensorFactors*, Sharding>> voices;
    Assignment fixed(node_.rule);
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (node_.operands[i].node == Node::kConstant) continue;
      const TensorFactors& factors = node_.rule.operands[i];
      Sharding layout = Carried(node_, layouts_[node_.operands[i].node], layout_.mesh);
      if (node_.operands[i].fixed) fixed.Adopt(factors, layout.dims);
      auto has_same_axes = [&](const auto& voice) {
        return std::ranges::equal(voice.second.dims, layout.dims, {}, &DimLayout::axes,
                                  &DimLayout::axes);
      };
      if (HasManyOperands(node_) && std::ranges::any_of(voices, has_same_axes)) continue;
      voices.emplace_back(&factors, std::move(layout));
    }
    // A spec's node only names a layout, so its own comes first.
    voices.emplace(node_.spec ? voices.begin() : voices.end(), &node_.rule.result, layout_);

    auto candidate = [&](size_t first, bool alone) {
      Assignment assignment = fixed;
      assignment.Adopt(*voices[first].first, voices[first].second.dims);
      for (size_t v = 0; v < voices.size() && !alone; ++v) {
        if (v != first) Absorb(node_.rule, assignment, *voices[v].first, voices[v].second.dims);
      }
      return assignment;
    };
    Assignment best = candidate(0, /*alone=*/false);
    if (node_.spec || !Conflicts(best)) return best;

    std::pair<int, double> least = Price(best);
    auto consider = [&](Assignment assignment) {
      const std::pair<int, double> price = Price(assignment);
      if (price < least) std::tie(least, best) = std::pair(price, std::move(assignment));
    };
    for (size_t v = 1; v < voices.size(); ++v) consider(candidate(v, /*alone=*/false));
    for (size_t v = 0; v < voices.size(); ++v) consider(candidate(v, /*alone=*/true));
    consider(fixed);
    return best;
  }

 private:
  // A partial result is no conflict, unless moving an operand may well cost less: where a product
  // is wanted split along the axes that it is partial over, or where a lookup enlarges an
  // activation.
  bool Conflicts(const Assignment& assignment) {
    if (Overrides(assignment) > 0 || ReshardSeconds(assignment, false) > 0) return true;
    const Axes partial = assignment.Result(layout_.mesh).partial;
    if (partial.empty()) return false;
    if (node_.matmul_flops > 0) return AnyOverlap(partial, layout_.SplitAxes());
    const int source = node_.operands[0].node;
    return source != Node::kConstant && !graph_[source].is_parameter &&
           ElementCount(graph_[source].shape) < ElementCount(node_.shape);
  }

  // How many fixed operands the op would not take as they arrive.
  int Overrides(const Assignment& assignment) const {
    int count = 0;
    for (int i = 0; i < std::ssize(node_.operands); ++i) {
      const Node::Operand& operand = node_.operands[i];
      if (operand.fixed && assignment.Operand(layout_.mesh, i) != layouts_[operand.node]) ++count;
    }
    return count;
  }

  // What it costs to bring the operands to the op, and its result to where it is wanted.
  double ReshardSeconds(const Assignment& assignment, bool unavoidable_too) {
    const Mesh& mesh = layout_.mesh;
    auto seconds = [&](const Sharding& from, const Sharding& to, ElementType type) {
      return from == to ? 0 : planner_.Plan(from, to, ByteWidth(type)).seconds;
    };
    double total = 0;
    for (int i = 0; i < std::ssize(node_.operands); ++i) {
      const int source = node_.operands[i].node;
      if (source == Node::kConstant) continue;
      total += seconds(unavoidable_too ? layouts_[source] : Carried(node_, layouts_[source], mesh),
                       assignment.Operand(mesh, i), graph_[source].type);
    }
    Sharding produced = assignment.Result(mesh);
    if (node_.free_sum) {
      produced.partial = AxesNotIn(produced.partial, assignment.factor(*node_.free_sum).axes());
    }
    return total + seconds(unavoidable_too ? produced : produced.Reduced(),
                           Extended(node_, layout_, produced), node_.type);
  }

  std::pair<int, double> Price(const Assignment& assignment) {
    const double flops = node_.matmul_flops / static_cast<double>(assignment.ways());
    return {Overrides(assignment), ReshardSeconds(assignment, true) +
                                       planner_.cluster().KernelSeconds(flops, node_.type, 0)};
  }

  const Graph& graph_;
  const std::vector<Sharding>& layouts_;
  const Node& node_;
  const Sharding& layout_;
  ReshardPlanner& planner_;
};

}  // namespace

bool IsOpen(const Node& node, size_t dim) { return !node.spec || node.spec->dims[dim].open; }

Axes AddedAxes(const DimLayout& coarser, const DimLayout& finer) {
  if (coarser == finer) return {};
  Axes added = AxesNotIn(finer.axes(), coarser.axes());
  return coarser.IsWhole() || finer.Without(added) == coarser ? added : Axes();
}

Sharding Carried(const Node& node, const Sharding& layout, const Mesh& mesh) {
  if (!node.follows_names || layout.mesh == mesh) return Translate(layout, mesh);
  Sharding result{mesh};
  for (const DimLayout& dim : layout.dims) {
    DimLayout::Factors factors;
    for (const Factor& factor : dim.factors()) {
      Axes& axes = factors.emplace_back(Factor{factor.size, {}}).axes;
      for (const AxisRef& ref : factor.axes) {
        const Mesh::Axis& axis = layout.mesh.axes()[ref.axis];
        const std::optional<int> found = mesh.FindAxis(axis.name);
        if (!found) continue;
        const AxisRef whole = mesh.WholeAxis(*found);
        if (whole.size == axis.size) {
          axes.push_back({*found, ref.size, ref.stride});
        } else if (ref.size == axis.size && whole.size > 1) {
          axes.push_back(whole);
        }
      }
    }
    result.dims.emplace_back(factors);
  }
  return result;
}

void Absorb(const FactorRule& rule, Assignment& assignment, const TensorFactors& tensor,
            absl::Span<const DimLayout> dims) {
  assignment.Adopt(tensor, dims);
  auto is_taken = [&](size_t d) {
    return dims[d].IsWhole() || assignment.LayoutOf(tensor[d]) == dims[d];
  };
  if (std::ranges::all_of(std::views::iota(size_t{0}, dims.size()), is_taken)) return;
  Assignment offered(rule);
  offered.Adopt(tensor, dims);
  Assignment finer(rule);
  for (int f = 0; f < std::ssize(rule.sizes); ++f) {
    const Axes added = AddedAxes(assignment.factor(f), offered.factor(f));
    finer.Split(f, (added.empty() || assignment.Uses(added) ? assignment : offered).factor(f));
  }
  assignment = std::move(finer);
}

Sharding Extended(const Node& node, Sharding layout, const Sharding& offer) {
  for (size_t d = 0; d < layout.dims.size(); ++d) {
    const Axes added = AddedAxes(layout.dims[d], offer.dims[d]);
    if (!added.empty() && IsOpen(node, d) && !AnyOverlap(layout.SplitAxes(), added)) {
      layout.dims[d] = offer.dims[d];
    }
  }
  return layout;
}

Assignment ChooseAssignment(const Graph& graph, const std::vector<Sharding>& layouts, int node,
                            ReshardPlanner& planner) {
  return AvoidLastResort(graph[node].rule, Chooser(graph, layouts, node, planner).Choose());
}

}  // namespace apcc::completion
