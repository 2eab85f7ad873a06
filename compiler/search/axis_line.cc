#include "compiler/search/axis_line.h"

#include <algorithm>
#include <vector>

#include "compiler/search/axis_shares.h"
#include "compiler/search/given_specs.h"
#include "passes/completion/propagation.h"

namespace apcc::search {
namespace {

using completion::NodeLayouts;

constexpr char kAxis[] = "axis";

}  // namespace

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

  ReadSharesAndTransfers(model_, layouts, result);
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
