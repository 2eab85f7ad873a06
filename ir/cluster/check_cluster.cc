#include "ir/cluster/check_cluster.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "ir/cluster/cluster.h"
#include "ir/cluster/cpu_costs.h"
#include "support/errors.h"

namespace apcc {
namespace {

// With the first nodes, they fill GroupSpread::node_kinds.
constexpr int kMostNodeGroups = 63;

// Checks the fields of one message, and keeps the first complaint.
class Fields {
 public:
  explicit Fields(absl::Status& status, std::string path = "")
      : status_(status), path_(std::move(path)) {}

  Fields In(std::string_view field) const {
    return Fields(status_, absl::StrCat(path_, field, "."));
  }
  void Keep(const absl::Status& complaint) const { status_.Update(complaint); }
  void Require(bool holds, std::string_view field, std::string_view demand) const {
    if (holds) return;
    status_.Update(Invalid("the cluster's ", path_, field, " must be ", demand));
  }
  void Between(double value, double least, double most, std::string_view field) const {
    Require(value >= least && value <= most, field, absl::StrCat("between ", least, " and ", most));
  }
  void Count(int64_t count, int64_t least, std::string_view field) const {
    Require(count >= least && count <= Mesh::kMaxRanks, field,
            absl::StrCat("between ", least, " and ", Mesh::kMaxRanks));
  }
  void Rate(double rate, std::string_view field) const {
    Require(std::isfinite(rate) && rate >= 1, field, "given, finite and at least 1");
  }
  void OptionalRate(double rate, std::string_view field) const {
    Require(rate == 0 || (std::isfinite(rate) && rate >= 1), field, "finite and at least 1");
  }
  void Delay(double seconds, std::string_view field) const { Between(seconds, 0, 3600, field); }
  void Efficiency(double share, std::string_view field) const {
    if (share != 0) Between(share, 0.001, 1, field);
  }

 private:
  absl::Status& status_;
  std::string path_;
};

void CheckLink(const proto::Link& link, const Fields& fields) {
  fields.Rate(link.bytes_per_second(), "bytes_per_second");
  fields.Delay(link.latency_seconds(), "latency_seconds");
  fields.Require(proto::Link::Kind_IsValid(link.kind()), "kind",
                 "PLAIN, NVLINK, PCIE, RDMA or SOCKETS");
  fields.Efficiency(link.efficiency(), "efficiency");
  fields.Efficiency(link.exchange_efficiency(), "exchange_efficiency");
  fields.Delay(link.start_seconds(), "start_seconds");
  fields.Count(link.adapters(), 0, "adapters");
}

void CheckDevice(const proto::Device& device, const Fields& fields) {
  fields.Require(device.memory_bytes() > 0, "memory_bytes", "given and positive");
  fields.Rate(device.memory_bytes_per_second(), "memory_bytes_per_second");
  fields.Rate(device.f32_flops_per_second(), "f32_flops_per_second");
  fields.Rate(device.f16_flops_per_second(), "f16_flops_per_second");
  fields.Efficiency(device.matmul_efficiency(), "matmul_efficiency");
  fields.Delay(device.launch_seconds(), "launch_seconds");
  fields.Efficiency(device.memory_efficiency(), "memory_efficiency");
  fields.Count(device.processors(), 0, "processors");
  fields.Count(device.tile_rows(), device.tile_columns() == 0 ? 0 : 1, "tile_rows");
  fields.Count(device.tile_columns(), device.tile_rows() == 0 ? 0 : 1, "tile_columns");
  fields.Between(device.tile_overhead_depth(), 0, 100000, "tile_overhead_depth");
  fields.Efficiency(device.convolution_efficiency(), "convolution_efficiency");
  fields.Efficiency(device.attention_efficiency(), "attention_efficiency");
  fields.Efficiency(device.attention_backward_efficiency(), "attention_backward_efficiency");
  fields.OptionalRate(device.elementwise_per_second(), "elementwise_per_second");
  fields.OptionalRate(device.transcendentals_per_second(), "transcendentals_per_second");
  fields.Between(device.overlap_slowdown(), 0, 1, "overlap_slowdown");
  fields.Between(device.speed_deviation(), 0, 1, "speed_deviation");
  if (device.has_cpu()) fields.Keep(CheckCpu(device.cpu()));
}

}  // namespace

absl::Status CheckCluster(const proto::Cluster& message) {
  if (message.format_version() > kClusterFormatVersion) {
    return Invalid("the cluster has format version ", message.format_version(),
                   ", but this apcc reads up to version ", kClusterFormatVersion,
                   "; use a newer apcc");
  }
  absl::Status status;
  const Fields fields(status);
  fields.Require(message.format_version() >= 0, "format_version", "positive");
  fields.Count(message.nodes(), 1, "nodes");
  fields.Count(message.devices_per_node(), 1, "devices_per_node");
  CheckDevice(message.device(), fields.In("device"));
  const bool has_local_links = message.devices_per_node() > 1;
  if (has_local_links) CheckLink(message.local_link(), fields.In("local_link"));
  if (message.nodes() > 1 || !message.more_nodes().empty()) {
    CheckLink(message.network(), fields.In("network"));
  }
  fields.Require(message.more_nodes_size() <= kMostNodeGroups, "more_nodes",
                 absl::StrCat("at most ", kMostNodeGroups, " groups"));
  for (int i = 0; i < message.more_nodes_size(); ++i) {
    const proto::NodeGroup& group = message.more_nodes(i);
    const Fields own = fields.In(absl::StrCat("more_nodes[", i, "]"));
    own.Count(group.nodes(), 1, "nodes");
    if (group.has_device()) CheckDevice(group.device(), own.In("device"));
    if (group.has_local_link() && has_local_links) {
      CheckLink(group.local_link(), own.In("local_link"));
    }
    if (group.has_network()) CheckLink(group.network(), own.In("network"));
  }
  if (status.ok()) {
    int64_t nodes = message.nodes();
    for (const proto::NodeGroup& group : message.more_nodes()) nodes += group.nodes();
    fields.Require(nodes * message.devices_per_node() <= Mesh::kMaxRanks, "devices",
                   absl::StrCat("within the limit of ", Mesh::kMaxRanks, " over all nodes"));
  }
  if (message.has_switches()) {
    const Fields own = fields.In("switches");
    own.Count(message.switches().nodes_per_switch(), 1, "nodes_per_switch");
    own.Between(message.switches().oversubscription(), 1, 100000, "oversubscription");
  }
  return status;
}

}  // namespace apcc
