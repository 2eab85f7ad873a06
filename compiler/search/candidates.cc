#include "compiler/search/candidates.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "compiler/search/open_settings.h"
#include "proto/cluster.pb.h"

namespace apcc::search {
namespace {

// Forecasts of memory err, so a mesh keeps its best few for each of these shares of the limit.
constexpr std::array<double, 5> kLimitShares = {1, 1.12, 2, 0.85, 0.6};
constexpr size_t kMeshesToRefine = 8;
// For the case that the forecasts of all the best meshes are wrong.
constexpr size_t kMeshesInAnyCase = 100;
constexpr size_t kMostLayoutsOfAMesh = 20000;

// Two axes that split the same are as good as a larger one, and only one can split the sequence.
bool IsRedundant(const Model& model, const MeshLayout& mesh) {
  for (size_t a = 0; a < mesh.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      const AxisLayout* inner = mesh[a].layout;
      const AxisLayout* outer = mesh[b].layout;
      if (inner == nullptr || outer == nullptr) continue;
      if (inner->strategy.sequence_parallel && outer->strategy.sequence_parallel) return true;
      auto run_alike = [&](int n) {
        return std::ranges::equal(inner->ops[n].operands, outer->ops[n].operands, &Place::SameAs);
      };
      // One of them may keep a table inside a node.
      const bool differ_in_kind =
          inner->splits_batch && inner->splits_parameters != outer->splits_parameters;
      if (mesh[a].name.empty() && mesh[b].name.empty() && !differ_in_kind &&
          HoldsForMostWork(model, run_alike))
        return true;
    }
  }
  return false;
}

// Stages outermost, then the batch, and parameters innermost, as people write a mesh.
bool IsInUsualOrder(const MeshLayout& mesh) {
  return std::ranges::is_sorted(mesh, {}, [](const MeshAxis& axis) {
    if (axis.layout == nullptr) return 0;
    return axis.layout->splits_batch ? 1 : 2 + static_cast<int>(axis.layout->splits_parameters);
  });
}

// How many of the job's ZeRO and sequence parallelism would find nothing to split.
int IdleFlags(const proto::Job& job, const MeshLayout& mesh, const Forecaster& forecaster) {
  const bool splits_sequence = std::ranges::any_of(mesh, [&](const MeshAxis& axis) {
    return axis.name == job.sequence_parallel() && axis.layout != nullptr &&
           axis.layout->splits_parameters;
  });
  return static_cast<int>(job.zero().stage() > 0 && !forecaster.CanShard()) +
         static_cast<int>(!job.sequence_parallel().empty() && !splits_sequence);
}

// What is too much, and then the time.
std::pair<double, double> Merit(const Candidate& candidate, double limit, const Problem& problem) {
  const Outlook outlook = candidate.forecast.Within(limit, problem);
  return {std::max(0.0, outlook.bytes - limit), outlook.seconds};
}

}  // namespace

Explorer::Explorer(const Problem& problem, std::function<bool()> should_stop)
    : problem_(problem),
      should_stop_(std::move(should_stop)),
      strategies_(problem),
      links_(problem.cluster, problem.devices),
      safe_seconds_(HUGE_VAL) {}

const std::vector<Balance>& Explorer::BalancesOf(int64_t stages) {
  const auto [entry, is_new] = balances_.try_emplace(stages);
  if (!is_new) return entry->second;
  const Cluster& cluster = problem_.cluster;
  entry->second = FindBalances(
      problem_.model.stretches, stages,
      cluster.PeakFlops(MainType(problem_.model)) / cluster.DeviceOf(0).memory_bytes_per_second());
  // The compiler can cut at more places than these, and says if it cannot.
  const bool must_cut = WantsStages(problem_.job) || problem_.job.meshes_size() > 1;
  if (entry->second.empty() && must_cut)
    entry->second.push_back({.time = static_cast<double>(stages)});
  return entry->second;
}

absl::Status Explorer::Bound(MeshLayout& mesh, size_t axis, std::vector<Bounded>& bounded) {
  while (axis < mesh.size() && (!mesh[axis].Splits() || mesh[axis].layout != nullptr)) ++axis;
  if (axis < mesh.size()) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<const AxisLayout*> layouts,
                          strategies_.For(mesh[axis]));
    const size_t before = bounded.size();
    for (const AxisLayout* layout : layouts) {
      if (bounded.size() - before > kMostLayoutsOfAMesh) break;
      mesh[axis].layout = layout;
      ABSL_RETURN_IF_ERROR(Bound(mesh, axis + 1, bounded));
    }
    mesh[axis].layout = nullptr;
  } else if (!IsRedundant(problem_.model, mesh)) {
    // Orders that give each axis the same links are one mesh.
    Wiring wiring;
    for (size_t a = 0; a < mesh.size(); ++a)
      wiring.emplace(mesh[a], links_.SpreadOf(mesh, AxisSet{1} << a).nodes);
    const auto [known, is_new] = wirings_.try_emplace(std::move(wiring), bounded.size());
    if (!is_new) {
      if (IsInUsualOrder(mesh)) bounded[known->second].mesh = mesh;
      return absl::OkStatus();
    }
    const WorkModel work(problem_, mesh, links_);
    const Forecaster forecaster(problem_, mesh, work, links_);
    const double excess =
        forecaster.LeastBytes() - static_cast<double>(problem_.cluster.memory_bytes());
    bounded.push_back({{std::max(0.0, excess), forecaster.LeastSeconds(work)},
                       mesh,
                       IdleFlags(problem_.job, mesh, forecaster)});
    fewest_idle_flags_ = std::min(fewest_idle_flags_, bounded.back().idle_flags);
  }
  return absl::OkStatus();
}

void Explorer::RankInOrder(std::vector<Bounded> bounded, size_t most) {
  std::erase_if(bounded, [&](const Bounded& each) { return each.idle_flags > fewest_idle_flags_; });
  std::ranges::stable_sort(bounded, {}, &Bounded::bound);
  const double margin = problem_.IsSmall() ? 3 : 1.05;
  for (size_t i = 0; i < std::min(bounded.size(), most); ++i) {
    const auto [excess, seconds] = bounded[i].bound;
    if ((seconds > margin * safe_seconds_ && i >= kMeshesInAnyCase) ||
        (excess > 0 && std::isfinite(safe_seconds_)))
      return;
    if (!candidates_.empty() && should_stop_()) return;
    Rank(bounded[i].mesh);
  }
  if (std::isfinite(safe_seconds_)) return;
  // The leanest meshes are seldom the quickest.
  std::vector<std::pair<double, const MeshLayout*>> leanest;
  for (const Bounded& each : bounded) {
    const WorkModel work(problem_, each.mesh, links_);
    leanest.emplace_back(work.Held().used_bytes / static_cast<double>(WorkersOf(each.mesh)),
                         &each.mesh);
  }
  std::ranges::stable_sort(leanest, {}, [](const auto& each) { return each.first; });
  for (size_t i = 0; i < std::min(leanest.size(), most) && !should_stop_(); ++i)
    Rank(*leanest[i].second);
}

void Explorer::Rank(const MeshLayout& given) {
  const auto [entry, is_new] = meshes_.insert(given);
  if (!is_new) return;
  const MeshLayout& mesh = *entry;
  const WorkModel model(problem_, mesh, links_);
  const Forecaster forecaster(problem_, mesh, model, links_);
  if (IdleFlags(problem_.job, mesh, forecaster) > fewest_idle_flags_) return;
  const int64_t workers = WorkersOf(mesh);
  const std::vector<Settings> open = OpenSettings(problem_, workers, forecaster);

  std::vector<Candidate> all;
  for (const int microbatches : MicrobatchCounts(problem_, model.batch_ways())) {
    const Work work = model.Of(microbatches);
    for (Settings settings : open) {
      settings.microbatches = microbatches;
      if (!IsWorthCompiling(problem_, workers, settings)) continue;
      const std::vector<Balance>& balances = BalancesOf(workers * settings.virtual_stages);
      const size_t before = all.size();
      for (const Balance& balance : balances) {
        const Forecast forecast = forecaster.Of(settings, work, balance);
        if (all.size() == before) all.push_back({&mesh, settings, forecast});
        if (forecast.seconds[0] < all.back().forecast.seconds[0]) all.back().forecast = forecast;
      }
    }
  }
  ranked_ += std::ssize(all);

  const auto limit = static_cast<double>(problem_.cluster.memory_bytes());
  const size_t each = problem_.IsSmall() ? 24 : 5;
  std::set<size_t> kept;
  for (const double share : kLimitShares) {
    std::vector<std::pair<std::pair<double, double>, size_t>> merits;
    merits.reserve(all.size());
    for (size_t i = 0; i < all.size(); ++i)
      merits.emplace_back(Merit(all[i], share * limit, problem_), i);
    const size_t count = std::min(share == 1 ? 3 * each : each, merits.size());
    std::ranges::partial_sort(merits, merits.begin() + static_cast<std::ptrdiff_t>(count));
    for (size_t i = 0; i < count; ++i) {
      const auto [excess, seconds] = merits[i].first;
      if (excess == 0 && share < (problem_.IsSmall() ? 0.7 : 1))
        safe_seconds_ = std::min(safe_seconds_, seconds);
      if (i == 0 || seconds < (problem_.IsSmall() ? 4 : 1.5) * safe_seconds_)
        kept.insert(merits[i].second);
    }
  }
  for (const size_t i : kept) candidates_.push_back(all[i]);
}

std::vector<MeshLayout> Explorer::WithAnotherAxis() const {
  const auto limit = static_cast<double>(problem_.cluster.memory_bytes());
  std::vector<const Candidate*> order;
  order.reserve(candidates_.size());
  for (const Candidate& candidate : candidates_) order.push_back(&candidate);
  std::ranges::stable_sort(order, {},
                           [&](const Candidate* each) { return Merit(*each, limit, problem_); });
  std::set<const MeshLayout*> refined;
  std::vector<MeshLayout> shapes;
  for (size_t i = 0; i < order.size() && refined.size() < kMeshesToRefine; ++i) {
    const MeshLayout& mesh = *order[i]->mesh;
    if (!refined.insert(&mesh).second) continue;
    for (size_t a = 0; a < mesh.size(); ++a) {
      if (!mesh[a].Splits() || !mesh[a].name.empty()) continue;
      for (const int64_t inner : Divisors(mesh[a].size)) {
        if (inner == 1 || inner == mesh[a].size) continue;
        MeshLayout& shape = shapes.emplace_back(mesh);
        shape[a] = {.size = inner};
        shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(a),
                     {.size = mesh[a].size / inner});
      }
    }
  }
  return shapes;
}

absl::Status Explorer::Explore(size_t most) {
  auto explore = [&](std::vector<MeshLayout> shapes, size_t count) -> absl::Status {
    std::vector<Bounded> bounded;
    for (MeshLayout& shape : shapes) {
      if ((!bounded.empty() || !candidates_.empty()) && should_stop_()) break;
      ABSL_RETURN_IF_ERROR(Bound(shape, 0, bounded));
    }
    wirings_.clear();
    RankInOrder(std::move(bounded), count);
    return absl::OkStatus();
  };
  const int64_t most_stages = std::max<int64_t>(std::ssize(problem_.model.stretches), 1);
  std::vector<MeshLayout> shapes = MeshShapes(problem_.job, problem_.devices, most_stages);
  // If time runs out, the plain meshes have been seen.
  std::ranges::stable_sort(shapes, {}, [](const MeshLayout& shape) {
    const int64_t workers = WorkersOf(shape);
    return std::pair(std::ranges::count_if(shape, &MeshAxis::Splits) + (workers > 1 ? 1 : 0),
                     workers);
  });
  ABSL_RETURN_IF_ERROR(explore(std::move(shapes), most));
  return explore(WithAnotherAxis(), most / 4);
}

void Explorer::ExploreAround(const MeshLayout& mesh) {
  for (size_t a = 0; a < mesh.size(); ++a) {
    if (mesh[a].layout == nullptr) continue;
    MeshLayout other = mesh;
    for (const AxisLayout* layout : strategies_.Neighbours(mesh[a])) {
      other[a].layout = layout;
      if (!IsRedundant(problem_.model, other)) Rank(other);
    }
  }
}

}  // namespace apcc::search
