#include "compiler/search/axis_layout.h"

#include <algorithm>

#include "compiler/search/given_specs.h"
#include "passes/completion/propagation.h"

namespace apcc::search {
namespace {

using completion::Node;
using completion::NodeLayouts;

constexpr char kAxis[] = "axis";

double ShareOf(const DimLayout& layout) {
  if (layout.IsWhole() || layout.size() == 0) return 1;
  return static_cast<double>(layout.LocalSize({0})) / static_cast<double>(layout.size());
}

double ShareOf(const Sharding& layout) {
  double share = 1;
  for (const DimLayout& dim : layout.dims) share *= ShareOf(dim);
  return share;
}

// Reads the shares and the collectives off completed layouts.
class Reader {
 public:
  Reader(const Model& model, const std::vector<NodeLayouts>& layouts, AxisLayout& result)
      : model_(model),
        layouts_(layouts),
        result_(result),
        uses_(layouts.size()),
        gathered_(layouts.size()) {}

  void Read() {
    result_.ops.resize(layouts_.size());
    // Users first, since what they want decides how a value travels.
    for (int n = static_cast<int>(layouts_.size()); n-- > 0;) {
      const Node& node = model_.graph[n];
      Assignment assignment(node.rule);
      for (size_t i = 0; i < node.operands.size(); ++i) {
        assignment.Adopt(node.rule.operands[i], layouts_[n].operands[i].dims);
      }
      assignment.Adopt(node.rule.result, layouts_[n].result.dims);
      ReadShares(n, assignment);
      const bool is_free = node.free_sum && !assignment.factor(*node.free_sum).IsWhole();
      ReadTransfers(n, !is_free && !assignment.Result(layouts_[n].result.mesh).partial.empty());
      const int viewed = node.operands.empty() ? Node::kConstant : node.operands[0].node;
      if (model_.ops[n].kind <= Op::Kind::kView && viewed != Node::kConstant) {
        gathered_[viewed] = std::max(gathered_[viewed], result_.ops[n].kept);
      }
    }
  }

 private:
  struct Use {
    Place place;
    double share = 1;
    bool has_partial_gradient = false;
  };

  void ReadShares(int n, const Assignment& assignment) {
    const Node& node = model_.graph[n];
    AxisLayout::OpShare& op = result_.ops[n];
    for (int f = 0; f < std::ssize(node.rule.sizes); ++f) {
      if (assignment.factor(f).IsWhole()) continue;
      const double share = op.factors.emplace_back(f, ShareOf(assignment.factor(f))).second;
      op.work = node.rule.kinds[f] == FactorKind::kWindow ? share : op.work * share;
    }
    const Sharding& given = layouts_[n].scattered ? *layouts_[n].scattered : layouts_[n].result;
    op.place = PlaceOf(given);
    op.result = ShareOf(layouts_[n].result);
    op.kept = std::max(gathered_[n], ShareOf(given));
    // A weight that is only viewed or cast passes its gradient on unreduced.
    const bool passes_partial = model_.ops[n].is_weight && op.place.IsWhole() &&
                                std::ranges::any_of(uses_[n], [](const Use& use) {
                                  return use.has_partial_gradient || !use.place.IsWhole();
                                });
    op.reduces_gradient = passes_partial && model_.ops[n].has_gradient;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Place place = op.operands.emplace_back(PlaceOf(layouts_[n].operands[i]));
      if (node.operands[i].node == Node::kConstant) continue;
      const bool is_partial = place.IsWhole() && (assignment.ways() > 1 || passes_partial);
      std::vector<Use>& uses = uses_[node.operands[i].node];
      const auto known =
          std::ranges::find_if(uses, [&](const Use& use) { return use.place.SameAs(place); });
      if (known == uses.end()) {
        uses.push_back({place, ShareOf(layouts_[n].operands[i]), is_partial});
      } else {
        known->has_partial_gradient |= is_partial;
      }
    }
  }

  void ReadTransfers(int n, bool is_partial) {
    AxisLayout::OpShare& op = result_.ops[n];
    const bool has_gradient = model_.ops[n].has_gradient && !op.reduces_gradient;
    auto add = [&](const Place& from, bool partial, const Place& to, bool is_backward) {
      const std::optional<proto::CollectiveKind> kind = CollectiveBetween(from, partial, to);
      if (kind && (!is_backward || has_gradient))
        result_.transfers.push_back({n, *kind, is_backward});
    };
    Place base = op.place;
    if (is_partial) {
      if (base.IsWhole() && uses_[n].size() == 1) base = uses_[n][0].place;
      add({}, true, base, /*is_backward=*/false);
      add(base, false, {}, /*is_backward=*/true);
    }
    for (const Use& use : uses_[n]) {
      add(base, false, use.place, /*is_backward=*/false);
      add(use.place, use.has_partial_gradient, base, /*is_backward=*/true);
      if (!result_.strategy.sequence_parallel) {
        op.kept = std::max(op.kept, use.share);
      } else if (use.place.IsWhole() && !model_.ops[n].is_weight) {
        // The backward pass gathers it again.
        add(base, false, use.place, /*is_backward=*/true);
      }
    }
  }

  const Model& model_;
  const std::vector<NodeLayouts>& layouts_;
  AxisLayout& result_;
  std::vector<std::vector<Use>> uses_;
  // The largest share in which a view of the value is kept.
  std::vector<double> gathered_;
};

}  // namespace

bool IsDecided(const Model& model, int node) {
  const Op& op = model.ops[node];
  const auto long_dims =
      std::ranges::count_if(model.graph[node].shape, [](int64_t size) { return size > 1; });
  return !model.graph[node].spec && !op.names.empty() &&
         (op.kind == Op::Kind::kInput || (op.kind == Op::Kind::kParameter && long_dims > 1));
}

bool HoldsForMostWork(const Model& model, absl::FunctionRef<bool(int)> test) {
  double balance = 0;
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    const Op& op = model.ops[n];
    const double work = model.stretches.empty() ? op.moved_bytes : model.graph[n].matmul_flops;
    if (work > 0) balance += op.count * (test(n) ? work : -work);
  }
  return balance > 0;
}

bool AxisLayout::RunsAs(const AxisLayout& other) const {
  return std::ranges::equal(ops, other.ops, [](const OpShare& a, const OpShare& b) {
    return a.place == b.place && a.operands == b.operands;
  });
}

std::optional<DimLayout> DimWith(int64_t size, std::vector<std::pair<Place, AxisRef>> splits) {
  std::ranges::stable_sort(splits, std::greater(),
                           [](const auto& split) { return split.first.top; });
  DimLayout::Factors factors;
  int64_t left = size;
  for (size_t i = 0; i < splits.size();) {
    const Place& place = splits[i].first;
    Axes axes;
    for (; i < splits.size() && splits[i].first.top == place.top; ++i)
      axes.push_back(splits[i].second);
    if (left % place.top != 0) return std::nullopt;
    const int64_t stretch = place.top / (i < splits.size() ? splits[i].first.top : 1);
    const int64_t ranks = GroupSize(axes);
    const bool runs_on =
        stretch % ranks == 0 && (ranks % place.size == 0 || place.size % ranks == 0);
    const int64_t split = runs_on ? stretch : std::min(stretch, place.size);
    if (place.top % split != 0) return std::nullopt;
    factors.insert(factors.end(), {Factor{left / place.top, {}}, Factor{split, axes}});
    left = place.top / split;
  }
  factors.push_back({left, {}});
  return DimLayout(factors);
}

AxisLine::AxisLine(const Model& model, const Ways& ways, std::string_view name, int64_t ranks,
                   const Cluster& cluster)
    : model_(model),
      ways_(ways),
      line_(Mesh::Create("line", {{kAxis, ranks}}).value()),
      graph_(GraphAlong(model, line_, name)),
      choice_(graph_),
      planner_(cluster) {}

bool AxisLine::IsPlain(int node, const Place& place) {
  return place.IsWhole() ||
         place.SameAs(PlaceOf(choice_.Choose(node, place.dim, {line_.WholeAxis(0)}), place.dim));
}

ShardingSpec AxisLine::SpecOf(int node, const Place& place) {
  const Shape& shape = graph_[node].shape;
  ShardingSpec spec{line_, std::vector<ShardingSpec::Dim>(shape.size())};
  if (place.IsWhole()) return spec;
  ShardingSpec::Dim& dim = spec.dims[place.dim];
  dim.axes = {line_.WholeAxis(0)};
  if (!IsPlain(node, place)) dim.exact = DimWith(shape[place.dim], {{place, dim.axes[0]}});
  return spec;
}

std::optional<AxisLayout> AxisLine::LayOut(const Strategy& strategy) {
  AxisLayout result{strategy, line_.size()};
  auto annotate = [&](int n, const Place& place) {
    graph_[n].spec = SpecOf(n, place);
    result.annotated.push_back(n);
  };
  for (const auto& [n, place] : strategy.places) annotate(n, place);
  // What is to stay whole needs a spec only if completion would split it.
  std::vector<NodeLayouts> layouts;
  for (size_t before = 0; layouts.empty() || result.annotated.size() > before;) {
    before = result.annotated.size();
    layouts =
        completion::Complete(graph_, line_, planner_, strategy.sequence_parallel ? kAxis : "");
    for (int n = 0; n < std::ssize(graph_); ++n) {
      if (!IsDecided(model_, n) || graph_[n].spec || layouts[n].result.SplitAxes().empty())
        continue;
      // Labels and positions may follow a sequence that is split.
      if (!strategy.sequence_parallel) annotate(n, {});
    }
    if (graph_.empty()) break;
  }
  for (const int n : result.annotated) graph_[n].spec.reset();
  if (strategy.sequence_parallel && std::ranges::none_of(layouts, [](const NodeLayouts& node) {
        return node.scattered.has_value();
      })) {
    return std::nullopt;
  }

  Reader(model_, layouts, result).Read();
  for (int n = 0; n < std::ssize(graph_); ++n) {
    const Op& op = model_.ops[n];
    const Place& place = result.ops[n].place;
    if (place.IsWhole() || op.names.empty()) continue;
    result.ops[n].is_plain = IsPlain(n, place);
    result.splits_parameters |= op.kind == Op::Kind::kParameter;
    result.splits_inputs |= op.kind == Op::Kind::kInput;
  }
  result.splits_batch = HoldsForMostWork(model_, [&](int n) {
    const AxisLayout::OpShare& op = result.ops[n];
    return std::ranges::any_of(ways_[n], [&](const Way& way) {
      return way.thread == Way::Thread::kBatch && !op.factors.empty() &&
             way.factor == op.factors[0].first &&
             std::ranges::equal(way.operands, op.operands, &Place::SameAs);
    });
  });
  return result;
}

}  // namespace apcc::search
