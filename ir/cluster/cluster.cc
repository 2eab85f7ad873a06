#include "ir/cluster/cluster.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "ir/cluster/check_cluster.h"
#include "ir/cluster/link_prices.h"
#include "proto/cluster.pb.h"

namespace apcc {
namespace {

int64_t Fewest(const absl::flat_hash_map<int64_t, int64_t>& counts) {
  int64_t fewest = std::numeric_limits<int64_t>::max();
  for (const auto& [place, count] : counts) fewest = std::min(fewest, count);
  return fewest;
}

}  // namespace

struct Cluster::Figures {
  struct NodeKind {
    // One past its last node.
    int64_t end = 0;
    const proto::Device* device = nullptr;
    KernelPrices kernels;
    Route links;
  };

  explicit Figures(proto::Cluster checked) : message(std::move(checked)) {
    Add(message.nodes(), message.device(), message.local_link(), message.network());
    for (const proto::NodeGroup& group : message.more_nodes()) {
      Add(group.nodes(), group.has_device() ? group.device() : message.device(),
          group.has_local_link() ? group.local_link() : message.local_link(),
          group.has_network() ? group.network() : message.network());
    }
  }

  void Add(int64_t nodes, const proto::Device& device, const proto::Link& local,
           const proto::Link& network) {
    const int64_t per_node = message.devices_per_node();
    // A link that connects nothing has not been checked.
    const proto::Link& none = proto::Link::default_instance();
    const bool has_network = message.nodes() > 1 || !message.more_nodes().empty();
    kinds.push_back(
        {nodes + (kinds.empty() ? 0 : kinds.back().end),
         &device,
         KernelPrices(device),
         {LinkRates::Of(per_node > 1 ? local : none, per_node),
          LinkRates::Of(has_network ? network : none, per_node), device.launch_seconds()}});
  }

  // A rank past the last device is priced as that one.
  size_t KindOf(int64_t rank) const {
    size_t kind = 0;
    while (kind + 1 < kinds.size() && rank >= kinds[kind].end * message.devices_per_node()) ++kind;
    return kind;
  }

  // The slowest links of these kinds of node, for `members` of the `senders` of a node that use its
  // network at once.
  Route RouteOf(uint64_t node_kinds, double members, double senders) const {
    auto links_of = [&](uint64_t rest) {
      Route links = kinds[std::countr_zero(rest)].links;
      const double share = members / std::max(senders, links.network.adapters);
      links.network.bytes_per_second *= share;
      links.network.exchange_bytes_per_second *= share;
      return links;
    };
    Route route = links_of(node_kinds);
    for (uint64_t rest = node_kinds & (node_kinds - 1); rest != 0; rest &= rest - 1) {
      const Route other = links_of(rest);
      route.local.SlowTo(other.local);
      route.network.SlowTo(other.network);
      route.launch_seconds = std::max(route.launch_seconds, other.launch_seconds);
    }
    return route;
  }

  Route RouteOf(const GroupSpread& spread) const {
    auto members = static_cast<double>(spread.fewest);
    if (spread.fewest_under_a_switch > 0) {
      // A ring leaves a switch once, however many of its ranks are under it.
      members = std::min(members, static_cast<double>(spread.fewest_under_a_switch) /
                                      message.switches().oversubscription());
    }
    return RouteOf(spread.node_kinds, members, static_cast<double>(message.devices_per_node()));
  }

  const proto::Cluster message;
  std::vector<NodeKind> kinds;
};

double RingBytesReceived(proto::CollectiveKind kind, int64_t ranks, double bytes) {
  if (ranks < 2) return 0;
  if (kind == proto::BROADCAST) return bytes;
  const double one_pass = bytes * static_cast<double>(ranks - 1) / static_cast<double>(ranks);
  return kind == proto::ALL_REDUCE ? 2 * one_pass : one_pass;
}

absl::StatusOr<Cluster> Cluster::Create(proto::Cluster message) {
  ABSL_RETURN_IF_ERROR(CheckCluster(message));
  return Cluster(std::make_shared<const Figures>(std::move(message)));
}

const proto::Cluster& Cluster::message() const { return figures_->message; }
int64_t Cluster::nodes() const { return figures_->kinds.back().end; }
int64_t Cluster::devices_per_node() const { return message().devices_per_node(); }

uint64_t Cluster::NodeKindOf(int64_t rank) const { return uint64_t{1} << figures_->KindOf(rank); }

int64_t Cluster::SwitchOf(int64_t rank) const {
  const proto::Switches& switches = message().switches();
  return switches.oversubscription() > 1 ? NodeOf(rank) / switches.nodes_per_switch() : 0;
}

std::vector<int> Cluster::NodeLabels(int64_t count) const {
  std::vector<int> labels;
  labels.reserve(count);
  // Both ascend with the node, so their sum changes where either does.
  for (int64_t node = 0; node < count; ++node) {
    const int64_t rank = node * devices_per_node();
    labels.push_back(static_cast<int>(figures_->KindOf(rank) + SwitchOf(rank)));
  }
  if (!labels.empty() && labels.back() == 0) labels.clear();
  return labels;
}

const proto::Device& Cluster::DeviceOf(int64_t rank) const {
  return *figures_->kinds[figures_->KindOf(rank)].device;
}

int64_t Cluster::memory_bytes(int64_t rank) const { return DeviceOf(rank).memory_bytes(); }

int64_t Cluster::memory_bytes() const {
  int64_t least = memory_bytes(0);
  for (const auto& kind : figures_->kinds) least = std::min(least, kind.device->memory_bytes());
  return least;
}

const KernelPrices& Cluster::Kernels(int64_t rank) const {
  return figures_->kinds[figures_->KindOf(rank)].kernels;
}

GroupSpread Cluster::SpreadOf(absl::Span<const int64_t> group) const {
  if (group.empty()) return {.ranks = 0};
  absl::flat_hash_map<int64_t, int64_t> by_node;
  for (int64_t rank : group) ++by_node[NodeOf(rank)];
  absl::flat_hash_map<int64_t, int64_t> by_switch;
  uint64_t node_kinds = 0;
  for (const auto& [node, count] : by_node) {
    by_switch[SwitchOf(node * devices_per_node())] += count;
    node_kinds |= NodeKindOf(node * devices_per_node());
  }
  return {std::ssize(group), std::ssize(by_node), Fewest(by_node),
          by_switch.size() > 1 ? Fewest(by_switch) : 0, node_kinds};
}

LinkTime Cluster::Collective(proto::CollectiveKind kind, const GroupSpread& spread,
                             double bytes) const {
  return FastestCollective(figures_->RouteOf(spread), kind, spread, bytes);
}

LinkTime Cluster::Exchange(const ExchangeBytes& bytes, uint64_t node_kinds, int64_t senders) const {
  const double network =
      std::max(bytes.network, bytes.between_switches * message().switches().oversubscription());
  return DirectExchange(figures_->RouteOf(node_kinds, 1, static_cast<double>(senders)), bytes.local,
                        network);
}

double Cluster::RingSeconds(proto::CollectiveKind kind, const GroupSpread& spread,
                            double bytes) const {
  return PlainRing(figures_->RouteOf(spread), kind, spread, bytes).seconds;
}

double Cluster::ExchangeSeconds(double bytes, bool crosses_nodes) const {
  if (!crosses_nodes && devices_per_node() == 1) return Kernels().MemoryBound(2 * bytes);
  // Even with no bytes it has its latency.
  bytes = std::max(bytes, std::numeric_limits<double>::min());
  return Exchange(crosses_nodes ? ExchangeBytes{.network = bytes} : ExchangeBytes{.local = bytes},
                  /*node_kinds=*/1, devices_per_node())
      .seconds;
}

}  // namespace apcc
