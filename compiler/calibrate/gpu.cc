#include "compiler/calibrate/gpu.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/calibrate/fit.h"
#include "compiler/calibrate/fused_probes.h"
#include "compiler/calibrate/kernel_probes.h"
#include "compiler/calibrate/rig.h"
#include "compiler/estimate/kernel_work.h"
#include "ir/cluster/cluster.h"
#include "runtime/cuda/ranks.h"
#include "runtime/launch/resources.h"

namespace apcc::calibration {
namespace {

// The side of the largest matrices. Each size takes up to 64 times as long as the one before.
constexpr Growth kSides = {.sizes = {32, 128, 512, 2048, 8192}, .slowdown = 64};
constexpr int kLaunches = 256;

Probes GpuProbes(int64_t rank, int64_t side) {
  ProbeBuilder probes(/*stretch_bytes=*/4 * side * side);
  AddSum(1, side * side, probes);
  AddUpdate(2, side * side / 2, probes);
  AddLinearLayer({side / 2, side / 2, side / 2}, probes);
  AddLinearLayer({side, side / 2, side, 1, proto::BF16}, probes);
  const int64_t batch = std::max<int64_t>(side / 512, 1);
  AddAttention({batch, batch, side / 4, std::min<int64_t>(side, 128), true, proto::BF16}, probes);
  const int64_t channels = std::max<int64_t>(side / 32, 8);
  AddConvolution(
      {4 * batch, channels, channels, std::min<int64_t>(side / 4, 56), 3, 1, 1, proto::BF16},
      probes);
  return std::move(probes).Finish(rank);
}

// In a graph, as a step launches them.
absl::StatusOr<double> MeasureLaunch(const Site& site) {
  ABSL_ASSIGN_OR_RETURN(const double seconds, MeasureWholeRound(site, [](int64_t rank) {
                          ProbeBuilder probes(/*stretch_bytes=*/0);
                          for (int i = 0; i < kLaunches; ++i) AddSum(1, 1, probes);
                          return std::move(probes).Finish(rank);
                        }));
  return seconds / kLaunches;
}

absl::StatusOr<cuda::DeviceSummary> DescribeOwnGpu(const Site& site) {
  if (site.options.job == nullptr) return cuda::DescribeDevice(0);
  ABSL_ASSIGN_OR_RETURN(const int ordinal, launch::ChooseGpu(*site.options.job));
  ABSL_ASSIGN_OR_RETURN(cuda::DeviceSummary gpu, cuda::DescribeDevice(ordinal));
  ABSL_RETURN_IF_ERROR(site.options.job->Agree(
      {{"the kind of GPU, and each kind needs a run of its own", gpu.name}}));
  return gpu;
}

absl::StatusOr<Cluster> PresetOfSize(std::string_view name, const Site& site) {
  return Cluster::Preset(absl::StrCat(name, ":", site.hosts, "x", site.ranks_per_host),
                         site.ranks());
}

// Cards of one name differ in their multiprocessors, and then in their peaks.
std::optional<Cluster> PresetOf(const cuda::DeviceSummary& gpu, const Site& site) {
  const bool is_small = gpu.free_bytes < int64_t{48} << 30;
  for (const std::string_view name : {"a100", "h100", "h200", "b200"}) {
    if (!absl::StrContainsIgnoreCase(gpu.name, name)) continue;
    const auto preset = PresetOfSize(name == "a100" && is_small ? "a100-40g" : name, site);
    if (preset.ok() && preset->DeviceOf(0).processors() == gpu.multiprocessors) return *preset;
  }
  return std::nullopt;
}

struct Families {
  std::vector<Sample> copies;
  std::vector<Sample> f32_products;
  std::vector<Sample> f16_products;
  std::vector<Sample> attentions;
  std::vector<Sample> attention_gradients;
  std::vector<Sample> convolutions;

  std::vector<Sample>& Of(const plan::Instruction& probe) {
    if (const auto* attention = std::get_if<plan::Attention>(&probe.operation)) {
      return attention->gradients.empty() ? attentions : attention_gradients;
    }
    if (std::holds_alternative<plan::Window>(probe.operation)) return convolutions;
    if (!std::holds_alternative<plan::MatMul>(probe.operation)) return copies;
    return probe.inputs[0].type == proto::F32 ? f32_products : f16_products;
  }
};

// Of a GPU without a data sheet, the peaks are the rates that it reaches.
absl::Status FitDevice(const Measured& measured, bool has_data_sheet, proto::Cluster& cluster) {
  Families families;
  for (size_t i = 0; i < measured.probes.size(); ++i) {
    const plan::Instruction& probe = measured.probes[i];
    families.Of(probe).push_back(
        {[&probe](const Cluster& candidate) { return KernelSeconds(candidate.Kernels(), probe); },
         measured.seconds[i]});
  }
  using Device = proto::Device;
  Device& device = *cluster.mutable_device();
  absl::Status status;
  const auto fit = [&](void (Device::*set)(double), Range range, absl::Span<const Sample> samples) {
    status.Update(FitFigure([&](double value) { (device.*set)(value); }, range, samples, cluster));
  };
  if (has_data_sheet) {
    fit(&Device::set_memory_efficiency, kEfficiencies, families.copies);
    fit(&Device::set_matmul_efficiency, kEfficiencies, families.f16_products);
  } else {
    device.clear_memory_efficiency();
    device.clear_matmul_efficiency();
    fit(&Device::set_memory_bytes_per_second, kRates, families.copies);
    fit(&Device::set_f16_flops_per_second, kRates, families.f16_products);
  }
  fit(&Device::set_f32_flops_per_second, kRates, families.f32_products);
  fit(&Device::set_attention_efficiency, kEfficiencies, families.attentions);
  fit(&Device::set_attention_backward_efficiency, kEfficiencies, families.attention_gradients);
  fit(&Device::set_convolution_efficiency, kEfficiencies, families.convolutions);
  return status;
}

}  // namespace

absl::StatusOr<proto::Cluster> MeasureGpu(const Site& site, std::vector<std::string>& warnings) {
  ABSL_ASSIGN_OR_RETURN(const cuda::DeviceSummary gpu, DescribeOwnGpu(site));
  const std::optional<Cluster> preset = PresetOf(gpu, site);
  ABSL_ASSIGN_OR_RETURN(const Cluster fallback, PresetOfSize("a100", site));
  proto::Cluster cluster = preset.value_or(fallback).message();
  proto::Device& device = *cluster.mutable_device();
  const double more_processors =
      static_cast<double>(gpu.multiprocessors) / static_cast<double>(device.processors());
  device.set_elementwise_per_second(device.elementwise_per_second() * more_processors);
  device.set_transcendentals_per_second(device.transcendentals_per_second() * more_processors);
  device.set_processors(gpu.multiprocessors);
  device.set_name(gpu.name);
  device.set_memory_bytes(gpu.free_bytes);

  ABSL_ASSIGN_OR_RETURN(const double launch_seconds, MeasureLaunch(site));
  device.set_launch_seconds(ToThreeDigits(launch_seconds));
  ABSL_ASSIGN_OR_RETURN(const Measured measured, MeasureLargest(site, kSides, GpuProbes));
  if (measured.size < std::ranges::max(kSides.sizes) / 4) {
    warnings.emplace_back(
        "the GPU was timed only on small kernels, so its rates are unreliable; give more "
        "--seconds");
  }
  ABSL_RETURN_IF_ERROR(FitDevice(measured, preset.has_value(), cluster));
  return cluster;
}

}  // namespace apcc::calibration
