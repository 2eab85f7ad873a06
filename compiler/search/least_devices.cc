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

class Prober {
 public:
  Prober(const proto::Program& program, const Problem& problem,
         const std::function<bool()>& should_stop)
      : program_(program), problem_(problem), should_stop_(should_stop) {}

  // The least that any candidate is forecast to need, over the limit.
  double Crowding(int64_t devices) const {
    const std::optional<Problem> larger = With(devices);
    if (!larger) return HUGE_VAL;
    Explorer explorer(*larger, should_stop_);
    double least = HUGE_VAL;
    if (!explorer.Explore(kMeshes).ok()) return least;
    for (const Candidate& each : explorer.candidates())
      least = std::min(least, each.forecast.Within(0, *larger).bytes);
    return least / static_cast<double>(larger->cluster.memory_bytes());
  }

  bool Fits(int64_t devices) const {
    const std::optional<Problem> larger = With(devices);
    if (!larger) return false;
    Explorer explorer(*larger, should_stop_);
    if (!explorer.Explore(kMeshes).ok()) return false;
    const absl::StatusOr<Finals> finals =
        RunFinals(program_, *larger, explorer,
                  {should_stop_, [](const SearchProgress&) {}, /*stops_at_first_fit=*/true});
    return finals.ok() && !finals->finalists.empty() && finals->finalists.front().estimate.fits;
  }

 private:
  std::optional<Problem> With(int64_t devices) const {
    proto::Cluster message = problem_.cluster.message();
    const int64_t missing =
        (devices - 1) / message.devices_per_node() + 1 - problem_.cluster.nodes();
    message.set_nodes(message.nodes() + std::max<int64_t>(missing, 0));
    // A single node need describe no network, and memory does not depend on it.
    if (message.network().bytes_per_second() == 0) {
      message.mutable_network()->set_bytes_per_second(message.device().memory_bytes_per_second());
    }
    const absl::StatusOr<Cluster> cluster = Cluster::Create(message);
    if (!cluster.ok()) return std::nullopt;
    proto::Job job = problem_.job;
    job.clear_meshes();
    *job.mutable_custom_cluster() = std::move(message);
    return Problem{problem_.model, problem_.ways, std::move(job), *cluster, devices};
  }

  const proto::Program& program_;
  const Problem& problem_;
  const std::function<bool()>& should_stop_;
};

}  // namespace

std::optional<int64_t> FindLeastDevices(const proto::Program& program, const Problem& problem,
                                        const std::function<bool()>& should_stop) {
  if (problem.job.meshes_size() > 1) return std::nullopt;
  const Prober prober(program, problem, should_stop);
  const int64_t node = problem.cluster.devices_per_node();
  // Forecasts may be this much too high.
  const double doubt = problem.IsSmall() ? 2 : 1.1;
  // Without the job's mesh, fewer may do.
  int64_t devices = problem.job.meshes().empty() ? problem.devices + 1 : 1;
  for (; devices <= kFewDevices && !should_stop(); ++devices) {
    if (prober.Crowding(devices) <= doubt && prober.Fits(devices)) return devices;
  }

  int64_t too_few = (devices - 1) / node;
  int64_t enough = too_few + 1;
  double before = HUGE_VAL;
  while (true) {
    const double now = prober.Crowding(enough * node);
    if (now <= 1) break;
    if (now > 0.97 * std::exchange(before, now) || enough * node > kMostDevices || should_stop())
      return std::nullopt;
    too_few = enough;
    enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(enough + enough / 2 + 1)));
  }
  const int64_t ample = enough;
  while (enough - too_few > 1 + enough / 32 && !should_stop()) {
    const int64_t middle = (too_few + enough) / 2;
    (prober.Crowding(middle * node) <= 1 ? enough : too_few) = middle;
  }
  for (int tries = 1; tries <= kMostConfirmations && !should_stop(); ++tries) {
    if (prober.Fits(enough * node)) return enough * node;
    enough = tries < kMostConfirmations - 2 ? enough + 1 + enough / 16
                                            : (enough < ample ? ample : 2 * enough);
  }
  return std::nullopt;
}

}  // namespace apcc::search
