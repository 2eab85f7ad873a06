#include "compiler/calibrate/links.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "compiler/calibrate/fit.h"
#include "compiler/calibrate/rig.h"
#include "compiler/estimate/kernel_work.h"
#include "ir/cluster/cluster.h"

namespace apcc::calibration {
namespace {

constexpr int64_t kMiB = 1 << 20;
// Of a whole tensor. A CPU's are about as large as its plans' buckets.
constexpr Growth kCpuBytes = {.sizes = {kMiB, 16 * kMiB}, .slowdown = 16};
constexpr Growth kGpuBytes = {.sizes = {kMiB, 16 * kMiB, 256 * kMiB}, .slowdown = 16};
constexpr int64_t kSmallBlock = 16;
constexpr int kSmallProbes = 8;
// No PCIe link is as fast.
constexpr double kSlowestNvLink = 64e9;

// All groups run at once, as those of a mesh do.
std::vector<int64_t> GroupOf(const Site& site, Reach reach, int64_t rank) {
  const int64_t place = rank % site.ranks_per_host;
  const bool is_local = reach == Reach::kWithinHosts;
  std::vector<int64_t> group(is_local ? site.ranks_per_host : site.hosts);
  for (int64_t i = 0; i < std::ssize(group); ++i) {
    group[i] = is_local ? rank - place + i : i * site.ranks_per_host + place;
  }
  return group;
}

class LinkProbes {
 public:
  LinkProbes(std::vector<int64_t> group, int64_t rank, int64_t bytes)
      : group_(std::move(group)), rank_(rank), probes_(/*stretch_bytes=*/2 * bytes) {}

  // Of a tensor with a `block` of elements for each rank.
  void Add(proto::CollectiveKind kind, int64_t block) {
    const int64_t size = std::ssize(group_);
    const int64_t whole = block * size;
    plan::Collective collective{.kind = kind, .channel = channels_++, .group = group_};
    plan::Collective::Move& move = collective.moves.emplace_back();
    std::vector<Message> blocks(size);
    for (int64_t i = 0; i < size; ++i) blocks[i] = {group_[i], i * block, block};
    if (kind == proto::ALL_GATHER) move.receives = blocks;
    if (kind == proto::REDUCE_SCATTER) move.sends = blocks;
    if (kind == proto::PERMUTE) {
      const int64_t own = std::ranges::find(group_, rank_) - group_.begin();
      move.sends = std::vector<Message>{{group_[(own + 1) % size], 0, whole}};
      move.receives = std::vector<Message>{{group_[(own + size - 1) % size], 0, whole}};
      collective.group.clear();
    }
    probes_.Add(std::move(collective),
                {probes_.Input(proto::F32, {kind == proto::ALL_GATHER ? block : whole})},
                {probes_.Output(proto::F32, {kind == proto::REDUCE_SCATTER ? block : whole})});
  }

  Probes Finish() && { return std::move(probes_).Finish(rank_); }

 private:
  std::vector<int64_t> group_;
  int64_t rank_;
  ProbeBuilder probes_;
  int channels_ = 0;
};

Probes ProbesOf(std::vector<int64_t> group, int64_t rank, int64_t bytes) {
  const int64_t block =
      std::max(bytes / ByteWidth(proto::F32) / std::ssize(group), 2 * kSmallBlock);
  LinkProbes probes(std::move(group), rank, bytes);
  for (const proto::CollectiveKind kind :
       {proto::ALL_REDUCE, proto::ALL_GATHER, proto::REDUCE_SCATTER, proto::PERMUTE}) {
    probes.Add(kind, block);
  }
  // Last, so that a GPU's host has queued them by the time that they run.
  for (int i = 0; i < kSmallProbes; ++i) {
    probes.Add(i % 2 == 0 ? proto::ALL_REDUCE : proto::ALL_GATHER, kSmallBlock);
  }
  return std::move(probes).Finish();
}

double Price(const plan::Instruction& probe, Reach reach, const Cluster& cluster) {
  const auto& collective = std::get<plan::Collective>(probe.operation);
  const double bytes = std::max(BytesOfViews(probe.inputs), BytesOfViews(probe.outputs));
  if (IsExchange(collective.kind)) {
    return cluster.ExchangeSeconds(bytes, reach == Reach::kBetweenHosts);
  }
  return cluster.CollectiveSeconds(collective.kind, cluster.SpreadOf(collective.group), bytes);
}

absl::Status FitLink(const Measured& measured, Reach reach, proto::Cluster& cluster,
                     proto::Link& link) {
  std::vector<Sample> large;
  std::vector<Sample> exchanges;
  std::vector<Sample> small;
  for (size_t i = 0; i < measured.probes.size(); ++i) {
    const plan::Instruction& probe = measured.probes[i];
    std::vector<Sample>& of_size = i + kSmallProbes < measured.probes.size() ? large : small;
    (IsExchange(std::get<plan::Collective>(probe.operation).kind) ? exchanges : of_size)
        .push_back({[&probe, reach](const Cluster& given) { return Price(probe, reach, given); },
                    measured.seconds[i]});
  }
  link.clear_efficiency();
  link.clear_exchange_efficiency();
  // NCCL's hops are its own model's, so there the start takes the difference.
  const auto set_delay = [&](double seconds) {
    link.kind() == proto::Link::PLAIN ? link.set_latency_seconds(seconds)
                                      : link.set_start_seconds(seconds);
  };
  const auto set_rate = [&](double rate) { link.set_bytes_per_second(rate); };
  ABSL_RETURN_IF_ERROR(FitFigure(set_delay, kDelays, small, cluster));
  ABSL_RETURN_IF_ERROR(FitFigure(set_rate, kRates, exchanges, cluster));
  const double exchange_rate = link.bytes_per_second();
  ABSL_RETURN_IF_ERROR(FitFigure(set_rate, kRates, large, cluster));
  const double collective_rate = link.bytes_per_second();

  link.set_bytes_per_second(std::max(exchange_rate, collective_rate));
  const auto share = [&](double rate) {
    return std::max(ToThreeDigits(rate / link.bytes_per_second()), kEfficiencies.slowest);
  };
  link.set_efficiency(share(collective_rate));
  link.set_exchange_efficiency(share(exchange_rate));
  return absl::OkStatus();
}

}  // namespace

absl::Status MeasureLink(const Site& site, Reach reach, proto::Cluster& cluster) {
  const bool on_cpu = site.options.backend == runtime::BackendKind::kCpu;
  ABSL_ASSIGN_OR_RETURN(
      const Measured measured,
      MeasureLargest(site, on_cpu ? kCpuBytes : kGpuBytes, [&](int64_t rank, int64_t bytes) {
        return ProbesOf(GroupOf(site, reach, rank), rank, bytes);
      }));
  proto::Link& link =
      reach == Reach::kWithinHosts ? *cluster.mutable_local_link() : *cluster.mutable_network();
  ABSL_RETURN_IF_ERROR(FitLink(measured, reach, cluster, link));
  if (link.kind() != proto::Link::NVLINK || link.bytes_per_second() >= kSlowestNvLink) {
    return absl::OkStatus();
  }
  link.set_kind(proto::Link::PCIE);
  link.clear_switch_reduces();
  return FitLink(measured, reach, cluster, link);
}

}  // namespace apcc::calibration
