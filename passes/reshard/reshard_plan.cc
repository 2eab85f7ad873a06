#include "passes/reshard/reshard_plan.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/log/check.h"
#include "ir/layout/axis_sets.h"

namespace apcc {
namespace {

using Kind = ReshardStep::Kind;

// The layout that cuts each shard of `current` further, as `goal` does along `added`.
std::optional<Sharding> CutTowards(const Sharding& current, const Sharding& goal,
                                   const Axes& added) {
  if (added.empty()) return std::nullopt;
  std::optional<Sharding> finer =
      goal.Without(AxesNotIn(AxesNotIn(goal.SplitAxes(), current.SplitAxes()), added));
  if (!finer) return std::nullopt;
  const std::optional<Sharding> back = finer->Without(added);
  // Cutting may rejoin the parts of an axis, which would hide the group from later passes.
  if (!back || back->dims != current.dims ||
      AxesNotIn(finer->SplitAxes(), current.SplitAxes()).size() != added.size()) {
    return std::nullopt;
  }
  return finer->WithPartial(AxesNotIn(current.partial, added), current.reduction);
}

class Search {
 public:
  Search(const Sharding& from, const Sharding& to, int64_t element_bytes, const Cluster& cluster)
      : to_(to), goal_(Translate(to, from.mesh)), element_bytes_(element_bytes), cluster_(cluster) {
    best_.seconds = std::numeric_limits<double>::infinity();
    Visit(from);
  }

  ReshardPlan& best() { return best_; }

 private:
  // Every step adds an axis, removes a partial one or ends the path, so the search is shallow.
  void Visit(const Sharding& current) {
    if (path_.seconds >= best_.seconds) return;
    if (current == to_) {
      best_ = path_;
      return;
    }
    const Axes missing = AxesNotIn(goal_.SplitAxes(), current.SplitAxes());
    Axes free;
    for (const AxisRef& ref : missing) {
      if (!AnyOverlap({ref}, current.partial)) free.push_back(ref);
    }
    // A direct exchange picks its own blocks, so slicing first would only add a copy.
    if (!current.partial.empty() || current.mesh == to_.mesh) {
      if (std::optional<Sharding> sliced = CutTowards(current, goal_, free)) {
        return Take(Kind::kSlice, *sliced, 0);
      }
    }
    if (current.partial.empty()) return Move(current);
    Reduce(current, AxesNotIn(missing, AxesNotIn(missing, current.partial)));
  }

  void Reduce(const Sharding& current, const Axes& wanted) {
    auto scatter = [&](const Sharding& result) {
      const Axes axes = AxesNotIn(current.partial, result.partial);
      Take(Kind::kReduceScatter, result, Seconds(proto::REDUCE_SCATTER, current, axes));
    };
    // Reducing first would hold more than the target does, and never moves fewer bytes.
    if (std::optional<Sharding> scattered = CutTowards(current, goal_, wanted)) {
      return scatter(*scattered);
    }
    Take(Kind::kAllReduce, current.Reduced(), Seconds(proto::ALL_REDUCE, current, current.partial));
    if (current.Reduced() == to_ || (to_.mesh == current.mesh && to_.SplitAxes().empty())) return;
    // An exchange follows, which is as happy with any scattered layout.
    for (size_t d = 0; d < current.dims.size(); ++d) {
      DimLayout::Factors factors = current.dims[d].factors();
      factors[0].axes.insert(factors[0].axes.end(), current.partial.begin(), current.partial.end());
      Sharding finer = current.Reduced();
      finer.dims[d] = DimLayout(factors);
      if (std::optional<Sharding> scattered = CutTowards(current, finer, current.partial)) {
        scatter(*scattered);
      }
    }
  }

  void Move(const Sharding& current) {
    if (current.mesh == to_.mesh) {
      const Axes extra = AxesNotIn(current.SplitAxes(), to_.SplitAxes());
      if (current.Without(extra) == to_) {
        return Take(Kind::kAllGather, to_, Seconds(proto::ALL_GATHER, to_, extra));
      }
    }
    // Few senders that serve many receivers each send more than a receiver gets.
    const double fan_out = static_cast<double>(to_.mesh.size()) / current.mesh.size();
    const int64_t node = cluster_.NodeOf(current.mesh.ranks().front());
    auto leaves_node = [&](const Mesh& mesh) {
      return std::ranges::any_of(mesh.ranks(),
                                 [&](int64_t rank) { return cluster_.NodeOf(rank) != node; });
    };
    Take(Kind::kExchange, to_,
         cluster_.ExchangeSeconds(Bytes(to_) * std::max(fan_out, 1.0),
                                  leaves_node(current.mesh) || leaves_node(to_.mesh)));
  }

  void Take(Kind kind, const Sharding& result, double seconds) {
    const double before = path_.seconds;
    path_.steps.push_back({kind, result});
    path_.seconds += seconds;
    Visit(result);
    path_.steps.pop_back();
    path_.seconds = before;
  }

  double Bytes(const Sharding& sharding) const {
    return static_cast<double>(sharding.LargestShardElements() * element_bytes_);
  }

  double Seconds(proto::CollectiveKind kind, const Sharding& larger, const Axes& axes) const {
    const Mesh& mesh = larger.mesh;
    return cluster_.CollectiveSeconds(kind, mesh.Group(mesh.ranks().front(), axes), Bytes(larger));
  }

  const Sharding& to_;
  // `to_`, as near as the source mesh can state it.
  Sharding goal_;
  int64_t element_bytes_;
  const Cluster& cluster_;
  ReshardPlan path_;
  ReshardPlan best_;
};

}  // namespace

Sharding Translate(const Sharding& sharding, const Mesh& mesh) {
  if (sharding.mesh == mesh) return sharding.Reduced();
  Sharding result{mesh};
  for (const DimLayout& dim : sharding.dims) {
    DimLayout::Factors factors;
    for (const Factor& factor : dim.factors()) {
      Axes& axes = factors.emplace_back(Factor{factor.size, {}}).axes;
      for (const AxisRef& ref : factor.axes) {
        const Mesh::Axis& axis = sharding.mesh.axes()[ref.axis];
        const std::optional<int> found = mesh.FindAxis(axis.name);
        if (!found || mesh.axes()[*found].size != axis.size) break;
        axes.push_back({*found, ref.size, ref.stride});
      }
    }
    result.dims.emplace_back(factors);
  }
  return result;
}

ReshardPlan PlanReshard(const Sharding& from, const Sharding& to, int64_t element_bytes,
                        const Cluster& cluster) {
  if (from == to) return {};
  CHECK(to.partial.empty());
  return std::move(Search(from, to, element_bytes, cluster).best());
}

const ReshardPlan& ReshardPlanner::Plan(const Sharding& from, const Sharding& to,
                                        int64_t element_bytes) {
  auto [entry, added] = plans_.try_emplace({from, to, element_bytes});
  if (added) entry->second = PlanReshard(from, to, element_bytes, cluster_);
  return entry->second;
}

}  // namespace apcc
