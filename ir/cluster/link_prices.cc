// The tables hold the figures of NCCL 2.28's own model, src/graph/tuning.cc.
#include "ir/cluster/link_prices.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace apcc {
namespace {

using proto::Link;

enum Protocol : uint8_t { kLowLatency, kLowLatency128, kSimple };
using ByProtocol = std::array<double, 3>;

// The low-latency protocols send flags among the data.
constexpr ByProtocol kPayload = {0.5, 0.92, 1};

// Microseconds. A Link gives its own figure for the first of a ring's, and the rest differ from
// that as they do here.
constexpr ByProtocol kStart = {6.6, 14, 8.4};
struct Hops {
  ByProtocol ring;
  ByProtocol tree;
};
constexpr Hops kNvLinkHops = {{0.6, 1.9, 3.4}, {0.6, 1.25, 4}};
constexpr Hops kPcieHops = {{1, 2.5, 5.7}, {1, 1.9, 4}};
constexpr Hops kNetworkHops = {{2.7, 4, 14}, {5, 8.5, 14}};
constexpr Hops kPlainHops = {};
constexpr double kMicrosecond = 1e-6;

// Shares of a ring's bandwidth. Within a node, a tree is a chain that sends both ways at once.
constexpr double kTreeLocalShare = 0.7;
constexpr double kTreeNetworkShare = 0.8;
constexpr double kSwitchReductionShare = 0.85;
constexpr double kSwitchReductionSeconds = 25e-6;
constexpr double kSwitchTreeHopSeconds = 21e-6;

const Hops& HopsOf(Link::Kind kind) {
  if (kind == Link::PLAIN) return kPlainHops;
  if (kind == Link::NVLINK) return kNvLinkHops;
  return kind == Link::PCIE ? kPcieHops : kNetworkHops;
}

double Hop(const LinkRates& link, ByProtocol Hops::* algorithm, Protocol protocol) {
  const Hops& hops = HopsOf(link.kind);
  return link.hop_seconds + ((hops.*algorithm)[protocol] - hops.ring[kLowLatency]) * kMicrosecond;
}

// The time to pass `bytes` over a link that may be missing if there are none.
double Wire(double bytes, double bytes_per_second) {
  return bytes > 0 ? bytes / bytes_per_second : 0;
}

// The links work at the same time.
LinkTime Pipelined(double latency, double local_seconds, double network_seconds) {
  return {latency + std::max(local_seconds, network_seconds), local_seconds, network_seconds};
}

class Algorithms {
 public:
  Algorithms(const Route& route, const GroupSpread& spread)
      : route_(route), spread_(spread), local_(spread.ranks > spread.nodes) {
    if (local_) start_ = route.local.start_seconds;
    if (spread.nodes > 1) start_ = std::max(start_, route.network.start_seconds);
    start_ += route.launch_seconds;
  }

  bool Crosses(Link::Kind kind) const {
    return (local_ && route_.local.kind == kind) ||
           (spread_.nodes > 1 && route_.network.kind == kind);
  }
  double Start(Protocol protocol) const {
    return start_ + (kStart[protocol] - kStart[kLowLatency]) * kMicrosecond;
  }
  double QuickestStart() const { return start_; }

  double RingHops(proto::CollectiveKind kind, Protocol protocol) const {
    const auto local_hops = static_cast<double>(spread_.ranks - spread_.nodes);
    const auto network_hops = static_cast<double>(spread_.nodes - 1);
    return (kind == proto::ALL_REDUCE ? 2 : 1) *
           (local_hops * Hop(route_.local, &Hops::ring, protocol) +
            network_hops * Hop(route_.network, &Hops::ring, protocol));
  }

  // Every link of a ring carries what a rank receives.
  LinkTime Ring(double latency, double received) const { return Over(latency, received, received); }

  // An all-reduce up and down a chain in each node, and two binary trees of nodes.
  LinkTime Tree(Protocol protocol, double bytes) const {
    const int64_t chain = (spread_.ranks - 1) / spread_.nodes;
    const double hops = static_cast<double>(chain) * Hop(route_.local, &Hops::tree, protocol) +
                        Depth() * Hop(route_.network, &Hops::tree, protocol);
    const double sent = bytes / kPayload[protocol];
    return Over(Start(protocol) + 2 * hops, 2 * sent / kTreeLocalShare, TreeNetworkBytes(sent));
  }

  // An all-reduce in each node's switch (NVLS), and the same trees of nodes.
  std::optional<LinkTime> InSwitch(double bytes) const {
    if (!local_ || !route_.local.switch_reduces || spread_.fewest < 3) return std::nullopt;
    // A rank sends its terms, and then its part of the sum.
    const double sent = bytes + bytes / static_cast<double>(spread_.fewest);
    return Over(start_ + kSwitchReductionSeconds + 2 * Depth() * kSwitchTreeHopSeconds,
                sent / kSwitchReductionShare, TreeNetworkBytes(bytes));
  }

 private:
  double Depth() const { return std::bit_width(static_cast<uint64_t>(spread_.nodes - 1)); }
  // Two nodes only swap halves and sums of halves.
  double TreeNetworkBytes(double bytes) const {
    return (spread_.nodes == 2 ? 1 : 2) * bytes / kTreeNetworkShare;
  }
  LinkTime Over(double latency, double local_bytes, double network_bytes) const {
    return Pipelined(latency, Wire(local_ ? local_bytes : 0, route_.local.bytes_per_second),
                     Wire(spread_.nodes > 1 ? network_bytes : 0, route_.network.bytes_per_second));
  }

  const Route& route_;
  const GroupSpread& spread_;
  bool local_;
  double start_ = 0;
};

}  // namespace

LinkRates LinkRates::Of(const Link& link, int64_t devices_per_node) {
  const double efficiency = link.efficiency() > 0 ? link.efficiency() : 1;
  const double exchange = link.exchange_efficiency() > 0 ? link.exchange_efficiency() : efficiency;
  return {link.kind(),
          link.bytes_per_second() * efficiency,
          link.bytes_per_second() * exchange,
          link.latency_seconds(),
          link.start_seconds(),
          link.switch_reduces(),
          static_cast<double>(link.adapters() > 0 ? link.adapters() : devices_per_node)};
}

void LinkRates::SlowTo(const LinkRates& other) {
  kind = std::min(kind, other.kind) == Link::PLAIN ? Link::PLAIN : std::max(kind, other.kind);
  bytes_per_second = std::min(bytes_per_second, other.bytes_per_second);
  exchange_bytes_per_second = std::min(exchange_bytes_per_second, other.exchange_bytes_per_second);
  hop_seconds = std::max(hop_seconds, other.hop_seconds);
  start_seconds = std::max(start_seconds, other.start_seconds);
  switch_reduces = switch_reduces && other.switch_reduces;
}

LinkTime FastestCollective(const Route& route, proto::CollectiveKind kind,
                           const GroupSpread& spread, double bytes) {
  if (spread.ranks < 2) return {};
  const Algorithms algorithms(route, spread);
  if (algorithms.Crosses(Link::PLAIN)) return PlainRing(route, kind, spread, bytes);
  const double received = RingBytesReceived(kind, spread.ranks, bytes);
  std::optional<LinkTime> best;
  if (kind == proto::ALL_REDUCE) best = algorithms.InSwitch(bytes);
  auto consider = [&](const LinkTime& time) {
    if (!best || time.seconds < best->seconds) best = time;
  };
  // It relies on stores of 128 bytes arriving whole.
  const bool has_128 = !algorithms.Crosses(Link::PCIE) && !algorithms.Crosses(Link::SOCKETS);
  for (const Protocol protocol : {kLowLatency, kLowLatency128, kSimple}) {
    if (protocol == kLowLatency128 && !has_128) continue;
    consider(algorithms.Ring(algorithms.Start(protocol) + algorithms.RingHops(kind, protocol),
                             received / kPayload[protocol]));
    if (kind == proto::ALL_REDUCE) consider(algorithms.Tree(protocol, bytes));
  }
  return best.value_or(LinkTime{});
}

LinkTime PlainRing(const Route& route, proto::CollectiveKind kind, const GroupSpread& spread,
                   double bytes) {
  if (spread.ranks < 2) return {};
  const Algorithms algorithms(route, spread);
  return algorithms.Ring(algorithms.QuickestStart() + algorithms.RingHops(kind, kLowLatency128),
                         RingBytesReceived(kind, spread.ranks, bytes));
}

LinkTime DirectExchange(const Route& route, double local_bytes, double network_bytes) {
  LinkTime time;
  auto add = [&](const LinkRates& link, double bytes) {
    if (bytes <= 0) return 0.0;
    const double wire = bytes / link.exchange_bytes_per_second;
    const double latency =
        route.launch_seconds + link.start_seconds + Hop(link, &Hops::ring, kLowLatency128);
    time.seconds = std::max(time.seconds, latency + wire);
    return wire;
  };
  time.local_seconds = add(route.local, local_bytes);
  time.network_seconds = add(route.network, network_bytes);
  return time;
}

}  // namespace apcc
