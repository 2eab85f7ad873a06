#include "compiler/search/strategies.h"

#include <algorithm>
#include <numeric>

#include "absl/status/status_macros.h"
#include "compiler/search/dominance.h"
#include "compiler/search/work.h"
#include "passes/stages/training_costs.h"
#include "proto/cluster.pb.h"

namespace apcc::search {
namespace {

constexpr int kMostHandles = 4;
// Large enough that a price is all bandwidth.
constexpr double kManyBytes = 1e12;

std::vector<const AxisLayout*> AddressesOf(const std::deque<AxisLayout>& layouts) {
  std::vector<const AxisLayout*> addresses;
  addresses.reserve(layouts.size());
  for (const AxisLayout& layout : layouts) addresses.push_back(&layout);
  return addresses;
}

}  // namespace

Strategies::Line& Strategies::LineOf(const std::string& name, int64_t ranks) {
  const std::pair key(name, ranks);
  if (const auto known = lines_.find(key); known != lines_.end()) return known->second;
  return lines_
      .emplace(key, Line{AxisLine(problem_.model, problem_.ways, name, ranks, problem_.cluster)})
      .first->second;
}

std::vector<Regime> Strategies::Regimes(int64_t ranks) const {
  const Cluster& cluster = problem_.cluster;
  const double flops = StepFlops(problem_.model);
  const double rate = kManyBytes / cluster.KernelSeconds(kManyBytes, MainType(problem_.model), 0);
  const int slots = stages::OptimizerSlots(problem_.job.optimizer().kind());
  Regime regime{
      .ranks = ranks,
      .activation_share = static_cast<double>(ranks) / static_cast<double>(problem_.devices),
      .flops_per_second = rate,
      .memory_bytes_per_second = kManyBytes / cluster.KernelSeconds(0, proto::F32, kManyBytes),
      .state_factor = 2.0 + slots};
  // At this price, a device's whole memory is worth a step.
  const double dear = flops / rate / static_cast<double>(problem_.devices) /
                      static_cast<double>(cluster.memory_bytes());
  const bool crosses = ranks > cluster.devices_per_node();
  regime.link_seconds = cluster.ExchangeSeconds(0, crosses);
  regime.link_bytes_per_second = kManyBytes / cluster.ExchangeSeconds(kManyBytes, crosses);

  std::vector<Regime> regimes;
  for (const double price : {0.0, dear, 100 * dear}) {
    regime.seconds_per_byte = price;
    for (const Regime::Family family : {Regime::Family::kAny, Regime::Family::kFeatures}) {
      regime.family = family;
      regimes.push_back(regime);
      if (family == Regime::Family::kAny) regimes.emplace_back(regime).may_steer = true;
    }
  }
  // With links that cost next to nothing, each family splits all that it can.
  regime.seconds_per_byte = 0;
  regime.link_seconds = 0;
  regime.link_bytes_per_second = 100 * regime.memory_bytes_per_second;
  for (const Regime::Family family :
       {Regime::Family::kBatch, Regime::Family::kData, Regime::Family::kFeatures}) {
    regime.family = family;
    regimes.push_back(regime);
  }
  return regimes;
}

Strategy Strategies::Steered(Strategy strategy, const std::vector<int>& chosen, Line& line) const {
  const Model& model = problem_.model;
  auto stray_handle = [&](const AxisLayout& layout) {
    for (int n = 0; n < std::ssize(model.ops); ++n) {
      const Place& wanted = problem_.ways[n][chosen[n]].result;
      if (model.ops[n].kind == Op::Kind::kHandle && !layout.ops[n].place.SameAs(wanted)) return n;
    }
    return -1;
  };
  for (int round = 0; round < kMostHandles; ++round) {
    const std::optional<AxisLayout> layout = line.line.LayOut(strategy);
    const int stray = layout ? stray_handle(*layout) : -1;
    if (stray < 0) break;
    for (int n = 0; n < std::ssize(model.ops); ++n) {
      if (model.ops[n].twin != model.ops[stray].twin) continue;
      strategy.places[n] = problem_.ways[n][chosen[n]].result;
    }
  }
  return strategy;
}

absl::StatusOr<std::vector<Strategy>> Strategies::Solve(const std::string& name) {
  const Model& model = problem_.model;
  const int64_t devices = problem_.devices;
  std::set<int64_t> sizes;
  if (problem_.job.meshes_size() > 1) return std::vector<Strategy>(1);
  if (problem_.job.meshes().empty()) {
    sizes = {Divisors(devices)[1], std::gcd(devices, problem_.cluster.devices_per_node()), devices};
  } else {
    for (const proto::Mesh::Axis& axis : problem_.job.meshes(0).axes()) {
      if (axis.name() == name) sizes.insert(axis.size());
    }
  }
  sizes.erase(1);

  std::set<std::vector<int>> answers;
  std::vector<Strategy> found;
  for (const int64_t ranks : sizes) {
    Line& line = LineOf(name, ranks);
    for (const Regime& regime : Regimes(ranks)) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<int> chosen,
                            SolveAxis(model, line.line.graph(), problem_.ways, regime));
      if (!answers.insert(chosen).second) continue;
      Strategy strategy;
      for (int n = 0; n < std::ssize(chosen); ++n) {
        const Place& place = problem_.ways[n][chosen[n]].result;
        if (IsDecided(model, n) && !place.IsWhole()) strategy.places[n] = place;
      }
      found.push_back(strategy);
      if (regime.may_steer) found.push_back(Steered(strategy, chosen, line));
    }
  }
  found.emplace_back();
  // Of two that run alike, the one with fewer annotations stays.
  std::ranges::stable_sort(found, {}, [](const Strategy& each) { return each.places.size(); });
  return found;
}

void Strategies::Add(Strategy strategy, const MeshAxis& axis) {
  Line& line = LineOf(axis.name, axis.size);
  const std::string_view given = problem_.job.sequence_parallel();
  const bool is_given = !given.empty() && given == axis.name;
  const bool has_handles = std::ranges::any_of(strategy.places, [&](const auto& entry) {
    return problem_.model.ops[entry.first].kind == Op::Kind::kHandle;
  });
  bool has_sums = true;
  for (const bool splits_sequence : {false, true}) {
    if (splits_sequence && !is_given && (!given.empty() || has_handles || !has_sums)) continue;
    if (!splits_sequence && is_given) continue;
    strategy.sequence_parallel = splits_sequence;
    if (!line.tried.insert(strategy).second) return;
    std::optional<AxisLayout> layout = line.line.LayOut(strategy);
    if (!layout && is_given) layout = line.line.LayOut({strategy.places});
    if (!layout) continue;
    has_sums = layout->splits_parameters;
    if (std::ranges::none_of(line.layouts,
                             [&](const AxisLayout& known) { return known.RunsAs(*layout); })) {
      line.layouts.push_back(*std::move(layout));
    }
  }
}

absl::StatusOr<std::vector<const AxisLayout*>> Strategies::For(const MeshAxis& axis) {
  if (!solved_.contains(axis.name)) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Strategy> solved, Solve(axis.name));
    solved_[axis.name] = std::move(solved);
  }
  Line& line = LineOf(axis.name, axis.size);
  std::vector<const AxisLayout*>& pool = line.pool;
  if (pool.empty()) {
    for (const Strategy& strategy : solved_[axis.name]) Add(strategy, axis);
    pool = AddressesOf(line.layouts);
    if (!problem_.IsSmall()) DropDominated(problem_.model, pool);
  }
  return pool;
}

std::vector<const AxisLayout*> Strategies::Neighbours(const MeshAxis& axis) {
  const Model& model = problem_.model;
  if (problem_.job.meshes_size() > 1) return {};
  for (int n = 0; n < std::ssize(model.ops); ++n) {
    if (!IsDecided(model, n) && model.ops[n].kind != Op::Kind::kHandle) continue;
    for (const Way& way : problem_.ways[n]) {
      Strategy strategy = axis.layout->strategy;
      strategy.places[n] = way.result;
      if (way.IsWhole() && model.ops[n].IsSource()) strategy.places.erase(n);
      Add(std::move(strategy), axis);
    }
  }
  return AddressesOf(LineOf(axis.name, axis.size).layouts);
}

}  // namespace apcc::search
