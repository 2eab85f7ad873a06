// The figures behind Cluster::Preset.
//
// NVIDIA's nominal data-sheet figures, for the SXM parts in 8-GPU DGX and HGX systems: memory, its
// bandwidth, dense peaks (half of those quoted "with sparsity"; f32 is without TF32), NVLink (half
// of the quoted sum of both directions) and one network adapter per GPU (200 Gb/s with A100, 400
// Gb/s since).
//
// From NCCL's tuning model (src/graph/tuning.cc): the latency of a ring's hop with the LL128
// protocol, 1.9 us over NVLink and 4 us over the network.
//
// Guesses, not measurements: matmul efficiency, launch time, and all of `cpu`. That one stands for
// a core of a recent server, and never looks at the host, so that a plan's bytes do not either.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/cluster/cluster.h"
#include "proto/cluster.pb.h"

namespace apcc {
namespace {

struct Figures {
  std::string_view name;
  int64_t memory_gib;
  double memory_bytes_per_second;
  double f32_flops_per_second;
  double f16_flops_per_second;
  double local_bytes_per_second;
  double network_bytes_per_second;
  int64_t devices_per_node = 8;
  double matmul_efficiency = 0.7;
  double launch_seconds = 4e-6;
  double local_latency_seconds = 1.9e-6;
  double network_latency_seconds = 4e-6;
};

constexpr std::array<Figures, 6> kPresets = {{
    {"a100-40g", 40, 1555e9, 19.5e12, 312e12, 300e9, 200e9},
    {"a100", 80, 2039e9, 19.5e12, 312e12, 300e9, 200e9},
    {"h100", 80, 3350e9, 67e12, 989e12, 450e9, 400e9},
    // Sold as 141 GB and 180 GB. Unlike 40 and 80, these overstate the capacity in GiB.
    {"h200", 140, 4800e9, 67e12, 989e12, 450e9, 400e9},
    {"b200", 179, 8000e9, 75e12, 2250e12, 900e9, 400e9},
    {"cpu", 16, 10e9, 150e9, 150e9, 5e9, 1.25e9, Mesh::kMaxRanks, 0.8, 1e-6, 10e-6, 50e-6},
}};

proto::Cluster MessageOf(const Figures& figures, int64_t nodes, int64_t devices_per_node) {
  proto::Cluster message;
  message.set_format_version(kClusterFormatVersion);
  message.set_name(absl::StrCat(figures.name, ":", nodes, "x", devices_per_node));
  message.set_nodes(nodes);
  message.set_devices_per_node(devices_per_node);
  proto::Device& device = *message.mutable_device();
  device.set_name(figures.name);
  device.set_memory_bytes(figures.memory_gib << 30);
  device.set_memory_bytes_per_second(figures.memory_bytes_per_second);
  device.set_f32_flops_per_second(figures.f32_flops_per_second);
  device.set_f16_flops_per_second(figures.f16_flops_per_second);
  device.set_matmul_efficiency(figures.matmul_efficiency);
  device.set_launch_seconds(figures.launch_seconds);
  message.mutable_local_link()->set_bytes_per_second(figures.local_bytes_per_second);
  message.mutable_local_link()->set_latency_seconds(figures.local_latency_seconds);
  // Adapters come with GPUs, so a node with fewer has less bandwidth.
  const double adapters = figures.name == "cpu" ? 1
                                                : static_cast<double>(devices_per_node) /
                                                      static_cast<double>(figures.devices_per_node);
  message.mutable_network()->set_bytes_per_second(adapters * figures.network_bytes_per_second);
  message.mutable_network()->set_latency_seconds(figures.network_latency_seconds);
  return message;
}

}  // namespace

absl::StatusOr<Cluster> Cluster::Preset(std::string_view text, int64_t ranks) {
  const std::string_view name = text.substr(0, text.find(':'));
  const auto* figures = std::ranges::find(kPresets, name, &Figures::name);
  if (figures == kPresets.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no cluster preset '", name, "'; give a Cluster file, or one of ",
        absl::StrJoin(kPresets, ", ",
                      [](std::string* out, const Figures& preset) { out->append(preset.name); })));
  }
  int64_t per_node = std::clamp<int64_t>(ranks, 1, figures->devices_per_node);
  int64_t nodes = (std::max<int64_t>(ranks, 1) - 1) / per_node + 1;
  if (name != text) {
    const std::vector<std::string_view> sizes = absl::StrSplit(text.substr(name.size() + 1), 'x');
    if (sizes.size() != 2 || !absl::SimpleAtoi(sizes[0], &nodes) ||
        !absl::SimpleAtoi(sizes[1], &per_node)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", text, "' is not a cluster; write NAME:NODESxDEVICES, as in ", name, ":4x8"));
    }
  }
  return Create(MessageOf(*figures, nodes, per_node));
}

}  // namespace apcc
