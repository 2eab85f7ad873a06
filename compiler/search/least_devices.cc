#include "compiler/search/least_devices.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/search/finals.h"
#include "proto/cluster.pb.h"

namespace apcc::search {
namespace {

// Up to here every count is tried, and beyond it whole nodes.
constexpr int64_t kFewDevices = 16;
constexpr int64_t kMostDevices = 1 << 16;
constexpr size_t kMeshes = 200;
constexpr int kMostConfirmations = 6;

// None if no cluster of this kind is so large.
std::optional<Problem> WithDevices(const Problem& problem, int64_t devices) {
  proto::Cluster message = problem.cluster.message();
  const int64_t missing = (devices - 1) / message.devices_per_node() + 1 - problem.cluster.nodes();
  message.set_nodes(message.nodes() + std::max<int64_t>(missing, 0));
  // A single node need describe no network, and memory does not depend on it.
  if (message.network().bytes_per_second() == 0) {
    message.mutable_network()->set_bytes_per_second(message.device().memory_bytes_per_second());
  }
  const absl::StatusOr<Cluster> cluster = Cluster::Create(message);
  if (!cluster.ok()) return std::nullopt;
  proto::Job job = problem.job;
  job.clear_meshes();
  *job.mutable_custom_cluster() = std::move(message);
  return Problem{problem.model, problem.ways, std::move(job), *cluster, devices};
}

// The problem's candidates on another number of devices.
class Probe {
 public:
  Probe(const Problem& problem, int64_t devices, const std::function<bool()>& should_stop)
      : problem_(WithDevices(problem, devices)), should_stop_(should_stop) {
    if (problem_ && !explorer_.emplace(*problem_, should_stop).Explore(kMeshes).ok())
      explorer_.reset();
  }

  // The least that any candidate is forecast to need, over the limit.
  double Crowding() const {
    double least = HUGE_VAL;
    if (!explorer_) return least;
    for (const Candidate& each : explorer_->candidates())
      least = std::min(least, each.forecast.Within(0, *problem_).bytes);
    return least / static_cast<double>(problem_->cluster.memory_bytes());
  }

  bool Fits(const proto::Program& program) {
    if (!explorer_) return false;
    const absl::StatusOr<Finals> finals =
        RunFinals(program, *problem_, *explorer_,
                  {should_stop_, [](const SearchProgress&) {}, /*stops_at_first_fit=*/true});
    return finals.ok() && !finals->finalists.empty() && finals->finalists.front().estimate.fits;
  }

 private:
  std::optional<Problem> problem_;
  const std::function<bool()>& should_stop_;
  std::optional<Explorer> explorer_;
};

}  // namespace

std::optional<int64_t> FindLeastDevices(const proto::Program& program, const Problem& problem,
                                        const std::function<bool()>& should_stop) {
  if (problem.job.meshes_size() > 1) return std::nullopt;
  const int64_t node = problem.cluster.devices_per_node();
  auto on_nodes = [&](int64_t nodes) { return Probe(problem, nodes * node, should_stop); };
  // Forecasts may be this much too high.
  const double doubt = problem.IsSmall() ? 2 : 1.1;
  // Without the job's mesh, fewer may do.
  int64_t devices = problem.job.meshes().empty() ? problem.devices + 1 : 1;
  for (; devices <= kFewDevices && !should_stop(); ++devices) {
    Probe probe(problem, devices, should_stop);
    if (probe.Crowding() <= doubt && probe.Fits(program)) return devices;
  }

  int64_t too_few = (devices - 1) / node;
  int64_t enough = too_few + 1;
  double before = HUGE_VAL;
  while (true) {
    const double now = on_nodes(enough).Crowding();
    if (now <= 1) break;
    if (now > 0.97 * std::exchange(before, now) || enough * node > kMostDevices || should_stop())
      return std::nullopt;
    too_few = enough;
    enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(enough + enough / 2 + 1)));
  }
  const int64_t ample = enough;
  while (enough - too_few > 1 + enough / 32 && !should_stop()) {
    const int64_t middle = (too_few + enough) / 2;
    (on_nodes(middle).Crowding() <= 1 ? enough : too_few) = middle;
  }
  for (int tries = 1; tries <= kMostConfirmations && !should_stop(); ++tries) {
    if (on_nodes(enough).Fits(program)) return enough * node;
    enough = tries < kMostConfirmations - 2 ? enough + 1 + enough / 16
                                            : (enough < ample ? ample : 2 * enough);
  }
  return std::nullopt;
}

}  // namespace apcc::search
