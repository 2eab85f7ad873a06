// The machines that a plan is priced for, and the time that a kernel or a collective takes there
// when nothing else runs. docs/estimates.md has the method.
//
//   cluster.Kernels(rank).MatMul({.m = 4096, .n = 3072, .k = 768}, proto::BF16);
//   cluster.CollectiveSeconds(proto::ALL_REDUCE, cluster.SpreadOf(group), bytes);
#ifndef APCC_IR_CLUSTER_CLUSTER_H_
#define APCC_IR_CLUSTER_CLUSTER_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/cluster/kernel_prices.h"
#include "ir/layout/element_type.h"
#include "ir/layout/mesh.h"

namespace apcc {
namespace proto {
class Cluster;
}  // namespace proto

inline constexpr int kClusterFormatVersion = 1;

// What a rank receives when `ranks` run a collective, other than an exchange, as a ring. `bytes` is
// the size of the larger of its input and output.
double RingBytesReceived(proto::CollectiveKind kind, int64_t ranks, double bytes);

// How the ranks of a group lie on nodes.
struct GroupSpread {
  int64_t ranks = 1;
  int64_t nodes = 1;
  // The fewest on any of those nodes.
  int64_t fewest = 1;
  // The fewest under any switch, or 0 if all are under one.
  int64_t fewest_under_a_switch = 0;
  // Bit 0 stands for the cluster's first nodes, and the next ones for `more_nodes`.
  uint64_t node_kinds = 1;
};

// What an exchange takes to other ranks, or brings from them.
struct ExchangeBytes {
  double local = 0;
  double network = 0;
  // Part of `network`.
  double between_switches = 0;
};

struct LinkTime {
  double seconds = 0;
  // For how much of that time it fills the rank's local link, and its part of the network.
  double local_seconds = 0;
  double network_seconds = 0;
};

// Immutable and cheap to copy.
class Cluster {
 public:
  // Fails on a newer format, and on a missing or impossible figure.
  static absl::StatusOr<Cluster> Create(proto::Cluster message);
  // `text` is "NAME:NODESxDEVICES", or a bare name for as many devices as `ranks`, rounded up to
  // whole nodes. The names are a100-40g, a100, h100, h200, b200 and cpu.
  static absl::StatusOr<Cluster> Preset(std::string_view text, int64_t ranks);

  const proto::Cluster& message() const;
  int64_t nodes() const;
  int64_t devices() const { return nodes() * devices_per_node(); }
  int64_t devices_per_node() const;
  int64_t NodeOf(int64_t rank) const { return rank / devices_per_node(); }
  // For each of the first nodes, a number that it shares with those of the same kind under the same
  // switch. Empty if that is all of them.
  std::vector<int> NodeLabels(int64_t count) const;

  const proto::Device& DeviceOf(int64_t rank) const;
  int64_t memory_bytes(int64_t rank) const;
  // Of the smallest kind of device.
  int64_t memory_bytes() const;
  const KernelPrices& Kernels(int64_t rank = 0) const;
  // Of the first kind of device.
  double PeakFlops(ElementType type) const { return Kernels().PeakFlops(type); }
  double KernelSeconds(double flops, ElementType type, double bytes) const {
    return Kernels().Roofline(flops, type, bytes);
  }

  GroupSpread SpreadOf(absl::Span<const int64_t> group) const;
  // A collective other than an exchange, by the fastest algorithm and protocol. `bytes` is the size
  // of the larger of a rank's input and output. A node's other devices are taken to run the same in
  // their own groups.
  LinkTime Collective(proto::CollectiveKind kind, const GroupSpread& spread, double bytes) const;
  double CollectiveSeconds(proto::CollectiveKind kind, const GroupSpread& spread,
                           double bytes) const {
    return Collective(kind, spread, bytes).seconds;
  }
  // A direct exchange. `bytes` is what a rank sends or what it receives, whichever is more on each
  // link. `senders` of its node's devices do the same at that moment.
  LinkTime Exchange(const ExchangeBytes& bytes, uint64_t node_kinds, int64_t senders) const;
  // As in GroupSpread.
  uint64_t NodeKindOf(int64_t rank) const;
  int64_t SwitchOf(int64_t rank) const;

  // For comparing ways to move a tensor: one latency, plus bytes over the full bandwidth.
  double RingSeconds(proto::CollectiveKind kind, const GroupSpread& spread, double bytes) const;
  double ExchangeSeconds(double bytes, bool crosses_nodes) const;

 private:
  struct Figures;

  explicit Cluster(std::shared_ptr<const Figures> figures) : figures_(std::move(figures)) {}

  std::shared_ptr<const Figures> figures_;
};

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_CLUSTER_H_
