// The figures behind Cluster::Preset, for the SXM parts in 8-GPU DGX and HGX systems.
// docs/estimates.md lists the source of each. Those marked "fitted" come from
// benchmarks/fit_presets.py.
//
// `cpu` is a guess at a core of a recent server. It never looks at the host, so that a plan's bytes
// do not either; `apcc calibrate` measures a real one.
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
#include "support/errors.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// What the GPUs of one design have in common.
struct Architecture {
  // From NVIDIA's data sheets. Peaks are dense, and f32 is without TF32. NVLink is half of the
  // quoted sum of both directions, and a node has an adapter for each GPU.
  double f32_flops_per_second;
  double f16_flops_per_second;
  int64_t processors;
  int64_t f32_lanes_per_processor;
  double nvlink_bytes_per_second;
  double adapter_bytes_per_second;
  bool switch_reduces;
  // Fitted.
  double matmul_efficiency;
  double memory_efficiency;
  double attention_efficiency;
};

constexpr Architecture kAmpere = {19.5e12, 312e12, 108, 64, 300e9, 25e9, false, 0.93, 0.82, 0.42};
constexpr Architecture kHopper = {67e12, 989e12, 132, 128, 450e9, 50e9, true, 0.69, 0.7, 0.25};
// No published run has it, so it takes Hopper's fitted figures.
constexpr Architecture kBlackwell = {75e12,
                                     2250e12,
                                     148,
                                     128,
                                     900e9,
                                     50e9,
                                     true,
                                     kHopper.matmul_efficiency,
                                     kHopper.memory_efficiency,
                                     kHopper.attention_efficiency};

// Fitted, for all GPUs.
constexpr double kTileOverheadDepth = 220;
constexpr double kSpeedDeviation = 0.011;
constexpr double kOverlapSlowdown = 0.17;
constexpr double kNvLinkEfficiency = 0.73;
constexpr double kNetworkEfficiency = 0.62;

// Assumed.
constexpr double kAttentionBackwardShare = 0.625;
constexpr double kConvolutionShare = 0.8;

constexpr int64_t kSpecialFunctionLanes = 16;
constexpr int64_t kGpusPerNode = 8;

struct PresetFigures {
  std::string_view name;
  int64_t memory_gib;
  double memory_bytes_per_second;
  // None for the CPU.
  const Architecture* architecture;
};

constexpr std::array<PresetFigures, 6> kPresets = {{
    {"a100-40g", 40, 1555e9, &kAmpere},
    {"a100", 80, 2039e9, &kAmpere},
    {"h100", 80, 3350e9, &kHopper},
    // Sold as 141 GB and 180 GB. Unlike 40 and 80, these overstate the capacity in GiB.
    {"h200", 140, 4800e9, &kHopper},
    {"b200", 179, 8000e9, &kBlackwell},
    {"cpu", 16, 10e9, nullptr},
}};

void DescribeGpu(const Architecture& gpu, proto::Device& device) {
  device.set_f32_flops_per_second(gpu.f32_flops_per_second);
  device.set_f16_flops_per_second(gpu.f16_flops_per_second);
  device.set_matmul_efficiency(gpu.matmul_efficiency);
  device.set_launch_seconds(4e-6);
  device.set_memory_efficiency(gpu.memory_efficiency);
  device.set_processors(gpu.processors);
  device.set_tile_rows(256);
  device.set_tile_columns(128);
  device.set_tile_overhead_depth(kTileOverheadDepth);
  device.set_convolution_efficiency(kConvolutionShare * gpu.matmul_efficiency);
  device.set_attention_efficiency(gpu.attention_efficiency);
  device.set_attention_backward_efficiency(kAttentionBackwardShare * gpu.attention_efficiency);
  // The peak counts a multiply-add as two.
  const double elementwise = gpu.f32_flops_per_second / 2;
  device.set_elementwise_per_second(elementwise);
  device.set_transcendentals_per_second(elementwise * kSpecialFunctionLanes /
                                        static_cast<double>(gpu.f32_lanes_per_processor));
  device.set_overlap_slowdown(kOverlapSlowdown);
  device.set_speed_deviation(kSpeedDeviation);
}

// The latencies are those of NCCL's model.
void DescribeGpuLinks(const Architecture& gpu, proto::Cluster& message) {
  proto::Link& local = *message.mutable_local_link();
  local.set_kind(proto::Link::NVLINK);
  local.set_bytes_per_second(gpu.nvlink_bytes_per_second);
  local.set_efficiency(kNvLinkEfficiency);
  local.set_latency_seconds(0.6e-6);
  local.set_start_seconds(6.6e-6);
  local.set_switch_reduces(gpu.switch_reduces);
  proto::Link& network = *message.mutable_network();
  network.set_kind(proto::Link::RDMA);
  network.set_bytes_per_second(gpu.adapter_bytes_per_second *
                               static_cast<double>(message.devices_per_node()));
  network.set_efficiency(kNetworkEfficiency);
  // A ring goes at the rate of its most crowded link, and a message at that of its own.
  network.set_exchange_efficiency(0.9);
  network.set_latency_seconds(2.7e-6);
  network.set_start_seconds(6.6e-6);
}

void DescribeCpu(proto::Cluster& message) {
  proto::Device& device = *message.mutable_device();
  device.set_f32_flops_per_second(150e9);
  device.set_f16_flops_per_second(150e9);
  device.set_matmul_efficiency(0.8);
  device.set_launch_seconds(1e-6);
  // Cores copy the messages, and there may or may not be one to spare.
  device.set_overlap_slowdown(0.5);
  message.mutable_local_link()->set_bytes_per_second(5e9);
  message.mutable_local_link()->set_latency_seconds(10e-6);
  message.mutable_network()->set_bytes_per_second(1.25e9);
  message.mutable_network()->set_latency_seconds(50e-6);
  message.mutable_network()->set_adapters(1);
}

proto::Cluster MessageOf(const PresetFigures& figures, int64_t nodes, int64_t devices_per_node) {
  proto::Cluster message;
  message.set_format_version(kClusterFormatVersion);
  message.set_name(absl::StrCat(figures.name, ":", nodes, "x", devices_per_node));
  message.set_nodes(nodes);
  message.set_devices_per_node(devices_per_node);
  proto::Device& device = *message.mutable_device();
  device.set_name(figures.name);
  device.set_memory_bytes(figures.memory_gib << 30);
  device.set_memory_bytes_per_second(figures.memory_bytes_per_second);
  if (figures.architecture == nullptr) {
    DescribeCpu(message);
  } else {
    DescribeGpu(*figures.architecture, device);
    DescribeGpuLinks(*figures.architecture, message);
  }
  return message;
}

}  // namespace

absl::StatusOr<Cluster> Cluster::Preset(std::string_view text, int64_t ranks) {
  const std::string_view name = text.substr(0, text.find(':'));
  const auto* figures = std::ranges::find(kPresets, name, &PresetFigures::name);
  if (figures == kPresets.end()) {
    return Invalid("there is no cluster preset '", name, "'; give a Cluster file, or one of ",
                   absl::StrJoin(kPresets, ", ", [](std::string* out, const PresetFigures& preset) {
                     out->append(preset.name);
                   }));
  }
  int64_t per_node = std::clamp<int64_t>(
      ranks, 1, figures->architecture == nullptr ? Mesh::kMaxRanks : kGpusPerNode);
  int64_t nodes = DivideUp(std::max<int64_t>(ranks, 1), per_node);
  if (name != text) {
    const std::vector<std::string_view> sizes = absl::StrSplit(text.substr(name.size() + 1), 'x');
    if (sizes.size() != 2 || !absl::SimpleAtoi(sizes[0], &nodes) ||
        !absl::SimpleAtoi(sizes[1], &per_node)) {
      return Invalid("'", text, "' is not a cluster; write NAME:NODESxDEVICES, as in ", name,
                     ":4x8");
    }
  }
  return Create(MessageOf(*figures, nodes, per_node));
}

}  // namespace apcc
