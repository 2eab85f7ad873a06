#include "compiler/sweep/candidates.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/job/job.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::sweep {
namespace {

std::string NameOf(const std::string& kind, int64_t nodes, int64_t devices_per_node) {
  return absl::StrCat(kind, ":", nodes, "x", devices_per_node);
}

// Whole nodes, or a part of one.
absl::StatusOr<Candidate> Resized(Candidate candidate, const Cluster& cluster, int64_t devices,
                                  bool is_preset) {
  const int64_t per_node = std::min(cluster.devices_per_node(), devices);
  if (devices % per_node != 0) {
    return Invalid(devices, " devices are no whole number of the nodes of ", Quoted(candidate.kind),
                   ", which have ", per_node, " each; give a multiple of that");
  }
  candidate.name = NameOf(candidate.kind, devices / per_node, per_node);
  candidate.devices = devices;
  if (is_preset) {
    candidate.job.set_cluster(candidate.name);
  } else if (!cluster.message().more_nodes().empty()) {
    if (devices == cluster.devices()) return candidate;
    return Invalid(Quoted(candidate.kind), " has several kinds of nodes, so --devices cannot ",
                   "resize it; write a file for each size");
  } else {
    proto::Cluster& resized = *candidate.job.mutable_custom_cluster() = cluster.message();
    resized.set_nodes(devices / per_node);
    resized.set_devices_per_node(per_node);
  }
  ABSL_RETURN_IF_ERROR(ClusterOf(candidate.job, devices).status());
  return candidate;
}

absl::StatusOr<std::vector<Candidate>> AtEachSize(const proto::Job& job,
                                                  const std::vector<int64_t>& sizes) {
  const std::string& text(job.cluster());
  const bool is_preset = Cluster::Preset(text, /*ranks=*/1).ok();
  const bool is_bare_preset = is_preset && !absl::StrContains(text, ':');
  ABSL_ASSIGN_OR_RETURN(const Cluster cluster, ClusterOf(job, /*ranks=*/0));
  Candidate own{.kind = is_preset ? text.substr(0, text.find(':')) : text,
                .devices = cluster.devices(),
                .job = job};
  if (job.has_custom_cluster()) own.kind = cluster.message().name();
  own.name = NameOf(own.kind, own.devices / cluster.devices_per_node(), cluster.devices_per_node());

  if (is_bare_preset && sizes.empty()) {
    return Invalid("the cluster ", Quoted(text), " has no size; add --devices 8,16,32, or write ",
                   text, ":4x8");
  }
  if (sizes.empty() || (is_preset && !is_bare_preset)) return std::vector{std::move(own)};
  std::vector<Candidate> candidates;
  for (const int64_t devices : sizes) {
    // The nodes of a bare preset, and a measured host, depend on the number of ranks.
    const Cluster sized = ClusterOf(job, devices).value_or(cluster);
    ABSL_ASSIGN_OR_RETURN(candidates.emplace_back(), Resized(own, sized, devices, is_preset));
  }
  return candidates;
}

absl::Status SetPrice(const Price& price, std::vector<Candidate>& candidates) {
  std::vector<std::string> names;
  bool matched = false;
  for (Candidate& candidate : candidates) {
    if (std::ranges::count(names, candidate.kind) == 0) names.push_back(candidate.kind);
    if (MatchesGlob(price.pattern, candidate.kind) || MatchesGlob(price.pattern, candidate.name)) {
      candidate.price_per_device_hour = price.per_device_hour;
      matched = true;
    }
  }
  if (matched) return absl::OkStatus();
  return Invalid("--price names ", Quoted(price.pattern), ", which is no cluster of the sweep",
                 DidYouMean(price.pattern, names));
}

}  // namespace

absl::StatusOr<std::vector<Candidate>> CandidatesOf(const proto::Job& job, const Request& request) {
  std::vector<proto::Job> jobs(std::max<size_t>(request.clusters.size(), 1), job);
  for (size_t i = 0; i < request.clusters.size(); ++i) jobs[i].set_cluster(request.clusters[i]);
  if (jobs.front().machines_case() == proto::Job::MACHINES_NOT_SET) {
    return Invalid("a sweep needs clusters, as in --cluster h100 --cluster a100 --devices 8,64");
  }
  std::vector<Candidate> candidates;
  for (const proto::Job& each : jobs) {
    ABSL_ASSIGN_OR_RETURN(std::vector<Candidate> sized, AtEachSize(each, request.sizes));
    for (Candidate& candidate : sized) {
      if (std::ranges::count(candidates, candidate.name, &Candidate::name) > 0) continue;
      candidates.push_back(std::move(candidate));
    }
  }
  for (const int64_t devices : request.sizes) {
    if (std::ranges::count(candidates, devices, &Candidate::devices) > 0) continue;
    return Invalid("--devices has no effect, since every cluster states its own size; name a ",
                   "preset alone, as in --cluster ", candidates.front().kind);
  }
  for (const Price& price : request.prices) ABSL_RETURN_IF_ERROR(SetPrice(price, candidates));
  return candidates;
}

}  // namespace apcc::sweep
