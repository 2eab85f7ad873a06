#include "passes/reshard/reshard_plan.h"

#include <cmath>
#include <initializer_list>
#include <iterator>
#include <optional>

#include "absl/log/check.h"
#include "ir/plan/axis_parts.h"
#include "ir/plan/exchange.h"
#include "passes/reshard/finer_layouts.h"

namespace apcc {
namespace {

using Kind = ReshardStep::Kind;

// Figures that differ by less than this share differ only by rounding.
constexpr double kRounding = 1e-9;

bool IsBelow(double a, double b) { return a < b * (1 - kRounding); }

bool IsCheaper(const TransferCost& a, const TransferCost& b) {
  return IsBelow(a.seconds, b.seconds) ||
         (!IsBelow(b.seconds, a.seconds) && IsBelow(a.bytes_received, b.bytes_received));
}

Kind KindOf(const ExchangePattern& pattern) {
  if (pattern.IsSlice()) return Kind::kSlice;
  if (pattern.IsGather()) return Kind::kAllGather;
  const proto::CollectiveKind kind = pattern.kind();
  if (kind == proto::SEND_RECV) return Kind::kExchange;
  return kind == proto::PERMUTE ? Kind::kPermute : Kind::kAllToAll;
}

// A plain path slices, reduces, and then moves what is missing in one step. If that meets a
// bottleneck, detours are tried: they spread the work over replicas, reduce inside the node first,
// or lead to a finer layout than the target, which an all-gather then completes.
class Search {
 public:
  Search(const Sharding& from, const Sharding& to, int64_t element_bytes, const MeshLinks& senders,
         const MeshLinks& receivers)
      : from_(from),
        to_(to),
        element_bytes_(element_bytes),
        senders_(senders),
        receivers_(receivers) {}

  ReshardPlan Run() && {
    SearchThrough(to_);
    if (best_cost_.has_bottleneck) {
      plain_wire_seconds_ = best_cost_.wire_seconds;
      SearchThrough(to_);
      const Sharding model = Translate(from_, to_.mesh);
      const Axes spare = to_.ReplicatedAxes();
      const Axes fast = receivers_.FastParts(spare);
      for (const Sharding& finer : CutsBy(to_, model, fast)) SearchThrough(finer);
      if (fast != spare) {
        for (const Sharding& finer : CutsBy(to_, model, spare)) SearchThrough(finer);
      }
    }
    return {std::move(best_), best_cost_.seconds, best_cost_.bytes_received};
  }

 private:
  // `waypoint` is the target, or a finer layout.
  void SearchThrough(const Sharding& waypoint) {
    waypoint_ = waypoint;
    goal_ = Translate(waypoint, from_.mesh);
    cost_ = {};
    if (waypoint != to_) {
      cost_ = receivers_.Ring(proto::ALL_GATHER, ExchangePattern(waypoint, to_).axes(), Bytes(to_));
    }
    Visit(from_);
  }

  // A detour must also be faster on the wire. What it saves in latency alone, it would lose by
  // leaving the bucket in which plain collectives share theirs.
  // Between meshes only the wire counts, as compute hides the latency of a pipeline's transfers.
  bool CanWin() const {
    if (plain_wire_seconds_ && from_.mesh != to_.mesh) {
      return IsBelow(cost_.wire_seconds, best_cost_.wire_seconds);
    }
    return IsCheaper(cost_, best_cost_) &&
           (!plain_wire_seconds_ || IsBelow(cost_.wire_seconds, *plain_wire_seconds_));
  }

  // Every step but the last adds an axis or removes a partial one, so the search is shallow.
  void Visit(const Sharding& current) {
    if (!CanWin()) return;
    if (current == waypoint_) return Arrive();
    if (current.partial.empty()) return Move(current);
    if (std::optional<Sharding> sliced = CutLike(current, goal_, current.ReplicatedAxes())) {
      return Take({{Kind::kSlice, *std::move(sliced)}}, {});
    }
    Reduce(current);
  }

  void Arrive() {
    best_ = path_;
    if (waypoint_ != to_) best_.push_back({Kind::kAllGather, to_});
    best_cost_ = cost_;
  }

  void Reduce(const Sharding& current) {
    auto scatter = [&](const Sharding& result) {
      Take({{Kind::kReduceScatter, result}},
           senders_.Ring(proto::REDUCE_SCATTER, PartsOutside(current.partial, result.partial),
                         Bytes(current)));
    };
    if (std::optional<Sharding> scattered = CutLike(current, goal_, current.partial)) {
      // An all-reduce would move twice the bytes.
      scatter(*scattered);
    } else {
      const Sharding reduced = current.Reduced();
      Take({{Kind::kAllReduce, reduced}},
           senders_.Ring(proto::ALL_REDUCE, current.partial, Bytes(current)));
      // An exchange is as happy with any scattered layout.
      if (current.mesh != to_.mesh || !ExchangePattern(reduced, waypoint_).IsGather()) {
        for (const Sharding& finer : CutsBy(current, goal_, current.partial)) scatter(finer);
      }
    }
    const Axes fast = senders_.FastParts(current.partial);
    if (plain_wire_seconds_ && fast != current.partial) {
      for (const Sharding& finer : CutsBy(current, goal_, fast)) scatter(finer);
    }
  }

  void Move(const Sharding& current) {
    if (current.mesh != to_.mesh) {
      return Take({{Kind::kExchange, waypoint_}},
                  senders_.ExchangeWith(receivers_, Bytes(waypoint_)));
    }
    const ExchangePattern direct(current, waypoint_);
    const Axes replicas = current.ReplicatedAxes();
    // An exchange picks its own blocks, so a slice is worth its copy only before a named
    // collective.
    const std::optional<Sharding> sliced =
        direct.IsSlice() ? std::nullopt : CutLike(current, goal_, replicas);
    if (sliced && KindOf(ExchangePattern(*sliced, waypoint_)) != Kind::kExchange) {
      SliceAndMove(*sliced);
    } else if (!IsPettyDetour(direct)) {
      Take({{KindOf(direct), waypoint_}}, CostOf(direct));
    }
    if (!plain_wire_seconds_ || direct.IsSlice()) return;
    const Axes fast = senders_.FastParts(replicas);
    for (const Sharding& finer : CutsBy(current, goal_, fast)) SliceAndMove(finer);
    if (fast == replicas) return;
    for (const Sharding& finer : CutsBy(current, goal_, replicas)) SliceAndMove(finer);
  }

  // An irregular exchange joins no bucket, so it must be able to save its own latency. It also sets
  // ranks apart, each of which the verifier and the estimator then follow through the whole step.
  bool IsPettyDetour(const ExchangePattern& pattern) const {
    if (!plain_wire_seconds_ || pattern.IsAmongWholeGroups()) return false;
    // Regular collectives bring a gather over the network in as few bytes.
    if (from_.mesh == to_.mesh && ExchangePattern(from_, to_).IsGather()) return true;
    const TransferCost cost = CostOf(pattern);
    return *plain_wire_seconds_ < cost.seconds - cost.wire_seconds;
  }

  void SliceAndMove(const Sharding& sliced) {
    const ExchangePattern pattern(sliced, waypoint_);
    if (IsPettyDetour(pattern)) return;
    Take({{Kind::kSlice, sliced}, {KindOf(pattern), waypoint_}}, CostOf(pattern));
  }

  // Of a step to the waypoint.
  TransferCost CostOf(const ExchangePattern& pattern) const {
    if (pattern.IsSlice()) return {};
    return pattern.IsGather() ? senders_.Ring(proto::ALL_GATHER, pattern.axes(), Bytes(waypoint_))
                              : senders_.Exchange(pattern, element_bytes_);
  }

  void Take(std::initializer_list<ReshardStep> steps, const TransferCost& cost) {
    const TransferCost before = cost_;
    cost_ = before + cost;
    path_.insert(path_.end(), steps);
    Visit(std::rbegin(steps)->result);
    path_.resize(path_.size() - steps.size());
    cost_ = before;
  }

  double Bytes(const Sharding& sharding) const {
    return static_cast<double>(sharding.LargestShardElements()) *
           static_cast<double>(element_bytes_);
  }

  const Sharding& from_;
  const Sharding& to_;
  int64_t element_bytes_;
  const MeshLinks& senders_;
  const MeshLinks& receivers_;

  Sharding waypoint_;
  // The waypoint, as near as the source mesh can state it.
  Sharding goal_;
  // Set while detours are tried.
  std::optional<double> plain_wire_seconds_;
  std::vector<ReshardStep> path_;
  // Of the path, and of the all-gather after the waypoint.
  TransferCost cost_;
  std::vector<ReshardStep> best_;
  TransferCost best_cost_{.seconds = HUGE_VAL};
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

const MeshLinks& ReshardPlanner::LinksOf(const Mesh& mesh) {
  return links_.try_emplace(mesh, mesh, cluster_).first->second;
}

const ReshardPlan& ReshardPlanner::Plan(const Sharding& from, const Sharding& to,
                                        int64_t element_bytes) {
  auto [entry, added] = plans_.try_emplace({from, to, element_bytes});
  if (added && from != to) {
    CHECK(to.partial.empty());
    entry->second = Search(from, to, element_bytes, LinksOf(from.mesh), LinksOf(to.mesh)).Run();
  }
  return entry->second;
}

}  // namespace apcc
