#include "compiler/estimate/time_model.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "compiler/estimate/cpu_time.h"
#include "proto/cluster.pb.h"

namespace apcc {
namespace {

using plan::Collective;
using plan::Instruction;

double Bytes(const Message& message, ElementType type) {
  return static_cast<double>(message.count) * static_cast<double>(ByteWidth(type));
}

double LargerSideBytes(const Instruction& instruction) {
  return std::max(BytesOfViews(instruction.inputs), BytesOfViews(instruction.outputs));
}

// The sends or the receives of an exchange.
struct Side {
  double kept = 0;
  ExchangeBytes moved;
  uint64_t node_kinds = 0;
};

Side SideOf(const Cluster& cluster, const std::vector<Message>& messages, ElementType type,
            int64_t rank) {
  Side side{.node_kinds = cluster.NodeKindOf(rank)};
  for (const Message& message : messages) {
    const double bytes = Bytes(message, type);
    if (message.peer == rank) {
      side.kept += bytes;
    } else if (cluster.NodeOf(message.peer) == cluster.NodeOf(rank)) {
      side.moved.local += bytes;
    } else if (bytes > 0) {
      side.moved.network += bytes;
      side.node_kinds |= cluster.NodeKindOf(message.peer);
      if (cluster.SwitchOf(message.peer) != cluster.SwitchOf(rank)) {
        side.moved.between_switches += bytes;
      }
    }
  }
  return side;
}

}  // namespace

RooflineModel::RooflineModel(const plan::Plan& plan, Cluster cluster)
    : plan_(plan), cluster_(std::move(cluster)), ranks_on_a_node_(plan.message().stages_size()) {
  // By stage: the last node on which it was seen, and how often there.
  std::vector<std::pair<int64_t, int64_t>> seen(ranks_on_a_node_.size());
  for (int64_t rank = 0; rank < plan.world_size(); ++rank) {
    const int stage = plan.StageOf(rank);
    auto& [node, count] = seen[stage];
    if (std::exchange(node, cluster_.NodeOf(rank)) != cluster_.NodeOf(rank)) count = 0;
    ranks_on_a_node_[stage] = std::max(ranks_on_a_node_[stage], ++count);
  }
}

double RooflineModel::Seconds(const Instruction& instruction, int64_t rank) const {
  if (std::holds_alternative<plan::Wait>(instruction.operation)) return 0;
  if (std::holds_alternative<Collective>(instruction.operation)) {
    return CollectiveTime(instruction, rank).seconds;
  }
  // A calibrated CPU knows the costs of apcc's own kernels only.
  const bool is_custom = std::holds_alternative<plan::Custom>(instruction.operation);
  if (const proto::Device& device = cluster_.DeviceOf(rank); device.has_cpu() && !is_custom) {
    return CpuKernelSeconds(instruction, device.cpu(),
                            std::min(plan_.world_size(), cluster_.devices_per_node()));
  }
  const KernelPrices& prices = cluster_.Kernels(rank);
  return KernelSeconds(prices, instruction) * prices.PaceOfSlowest(plan_.world_size());
}

TimeModel::LinkShares RooflineModel::SharesOfLinks(const Instruction& collective,
                                                   int64_t rank) const {
  const LinkTime time = CollectiveTime(collective, rank);
  if (time.seconds == 0) return {};
  return {time.local_seconds / time.seconds, time.network_seconds / time.seconds};
}

LinkTime RooflineModel::CollectiveTime(const Instruction& instruction, int64_t rank) const {
  const auto& collective = std::get<Collective>(instruction.operation);
  if (IsExchange(collective.kind)) return ExchangeTime(collective, MainType(instruction), rank);
  const auto [entry, is_new] = spreads_.try_emplace(collective.group);
  if (is_new) entry->second = cluster_.SpreadOf(collective.group);
  return cluster_.Collective(collective.kind, entry->second, LargerSideBytes(instruction));
}

// The links work at the same time, and in both directions.
LinkTime RooflineModel::ExchangeTime(const Collective& exchange, ElementType type,
                                     int64_t rank) const {
  const Side out = SideOf(cluster_, exchange.moves[0].sends, type, rank);
  const Side in = SideOf(cluster_, exchange.moves[0].receives, type, rank);
  // Other stages on the node send their micro-batches at other moments.
  const int64_t senders = exchange.kind == proto::SEND_RECV ? ranks_on_a_node_[plan_.StageOf(rank)]
                                                            : cluster_.devices_per_node();
  LinkTime time = cluster_.Exchange(
      {std::max(out.moved.local, in.moved.local), std::max(out.moved.network, in.moved.network),
       std::max(out.moved.between_switches, in.moved.between_switches)},
      out.node_kinds | in.node_kinds, senders);
  time.seconds = std::max(time.seconds, cluster_.Kernels(rank).MemoryBound(2 * out.kept));
  return time;
}

double BytesReceived(const Instruction& instruction, int64_t rank) {
  const auto* collective = std::get_if<Collective>(&instruction.operation);
  if (collective == nullptr) return 0;
  if (!IsExchange(collective->kind)) {
    return RingBytesReceived(collective->kind, std::ssize(collective->group),
                             LargerSideBytes(instruction));
  }
  double bytes = 0;
  for (const Message& message : collective->moves[0].receives) {
    if (message.peer != rank) bytes += Bytes(message, MainType(instruction));
  }
  return bytes;
}

}  // namespace apcc
