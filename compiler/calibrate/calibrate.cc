#include "compiler/calibrate/calibrate.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "compiler/calibrate/cpu.h"
#include "compiler/calibrate/gpu.h"
#include "compiler/calibrate/links.h"
#include "compiler/calibrate/site.h"
#include "ir/cluster/cluster.h"
#include "runtime/launch/job.h"
#include "support/errors.h"

namespace apcc::calibration {
namespace {

// Of the time, for each link.
constexpr double kLinkShare = 0.1;

absl::Status FindHosts(const launch::Job& job, Site& site) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> neighbours, job.RanksSharing(launch::HostKey()));
  site.ranks_per_host = std::ssize(neighbours);
  site.hosts = job.size() / site.ranks_per_host;
  ABSL_RETURN_IF_ERROR(
      job.Agree({{"the number of ranks on a host", absl::StrCat(neighbours.size())},
                 {"--threads", absl::StrCat(site.options.threads)},
                 {"--seconds", absl::StrCat(site.seconds)}}));
  if (neighbours.back() - neighbours.front() < site.ranks_per_host) return absl::OkStatus();
  return job.FailAll(Invalid(
      "a cluster numbers each host's ranks consecutively, but this launch does not; start it "
      "with mpiexec's -ppn, or srun's --distribution=block"));
}

absl::StatusOr<proto::Cluster> MeasureDevice(const Site& site, std::vector<std::string>& warnings) {
  if (site.options.backend == runtime::BackendKind::kCuda) return MeasureGpu(site, warnings);
  ABSL_ASSIGN_OR_RETURN(
      const Cluster preset,
      Cluster::Preset(absl::StrCat("cpu:", site.hosts, "x", site.ranks_per_host), site.ranks()));
  proto::Cluster cluster = preset.message();
  ABSL_RETURN_IF_ERROR(MeasureCpu(site, *cluster.mutable_device(), warnings));
  return cluster;
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const runtime::SessionOptions& options, int64_t ranks,
                                      double seconds) {
  Site site{.options = options, .ranks_per_host = ranks, .seconds = seconds};
  if (options.job != nullptr) ABSL_RETURN_IF_ERROR(FindHosts(*options.job, site));
  const bool has_local_link = site.ranks_per_host > 1;
  const bool has_network = site.hosts > 1;

  Calibration result;
  site.seconds = seconds * (1 - (has_local_link ? kLinkShare : 0) - (has_network ? kLinkShare : 0));
  ABSL_ASSIGN_OR_RETURN(result.cluster, MeasureDevice(site, result.warnings));
  site.seconds = seconds * kLinkShare;
  // Collectives need no threads of their own.
  site.options.threads = 1;
  if (has_local_link) ABSL_RETURN_IF_ERROR(MeasureLink(site, Reach::kWithinHosts, result.cluster));
  if (has_network) ABSL_RETURN_IF_ERROR(MeasureLink(site, Reach::kBetweenHosts, result.cluster));

  // A preset's figures must not pass for measurements.
  if (!has_local_link) result.cluster.clear_local_link();
  if (!has_network) result.cluster.clear_network();
  result.cluster.clear_name();
  ABSL_RETURN_IF_ERROR(Cluster::Create(result.cluster).status());
  return result;
}

}  // namespace apcc::calibration
