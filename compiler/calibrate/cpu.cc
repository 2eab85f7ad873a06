#include "compiler/calibrate/cpu.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/calibrate/fit.h"
#include "compiler/calibrate/rig.h"
#include "compiler/estimate/cpu_time.h"
#include "compiler/estimate/kernel_work.h"
#include "ir/cluster/cpu_costs.h"
#include "runtime/cpu/backend/machine.h"
#include "runtime/launch/resources.h"
#include "support/median.h"

namespace apcc::calibration {
namespace {

// Beyond this median error of the probes' own prices, the times cannot have been steady.
constexpr double kSuspectError = 0.2;

absl::StatusOr<int64_t> CoresOfHost(const Site& site) {
  const int64_t own = cpu::AvailableCores();
  if (site.options.job == nullptr) return own;
  // A launcher may have bound each rank to cores of its own.
  ABSL_ASSIGN_OR_RETURN(const int share, launch::ShareCores(*site.options.job));
  const int64_t cores = std::max(
      own, std::min<int64_t>(share * site.ranks_per_host, std::thread::hardware_concurrency()));
  // All ranks must make the same probes.
  ABSL_ASSIGN_OR_RETURN(const std::string first_ranks,
                        site.options.job->peers.Broadcast(absl::StrCat(cores)));
  int64_t agreed = cores;
  return absl::SimpleAtoi(first_ranks, &agreed) ? agreed : cores;
}

// The numbers of ranks on a host to measure with. A launch has only its own.
std::vector<int64_t> LoadsOf(const Site& site) {
  const int64_t most = site.ranks_per_host;
  if (site.options.job != nullptr || most == 1) return {most};
  if (most < 8) return {1, most};
  return {1, std::llround(std::sqrt(static_cast<double>(most))), most};
}

// Returns the median of the probes' relative errors.
double FitLoad(const Measured& measured, int64_t cache_bytes, proto::Cpu::Load& load) {
  std::vector<CpuWork> works;
  works.reserve(measured.probes.size());
  for (const plan::Instruction& probe : measured.probes) {
    works.push_back(CpuKernelWork(probe, static_cast<int>(load.threads()), cache_bytes));
  }
  const CpuWork costs = FitUnitSeconds(works, measured.seconds);
  double total = 0;
  std::vector<double> errors;
  for (size_t i = 0; i < works.size(); ++i) {
    total += works[i].Dot(costs);
    errors.push_back(std::abs(works[i].Dot(costs) / measured.seconds[i] - 1));
  }
  // A step also takes the interruptions that medians leave out, and waits for its slowest rank.
  const CpuWork in_a_step = costs * (measured.round_seconds / total);
  for (size_t i = 0; i < kCpuUnits; ++i) {
    proto::Cpu::Cost& cost = *load.add_costs();
    cost.set_of(NameOf(static_cast<CpuUnit>(i)));
    cost.set_seconds(ToThreeDigits(in_a_step[static_cast<CpuUnit>(i)]));
  }
  return Median(errors);
}

// The compiler compares layouts by these, and MFU is a share of the peak.
void SetRooflines(const Measured& measured, proto::Device& device) {
  double launch_seconds = HUGE_VAL;
  double f32_flops = 1;
  double f16_flops = 1;
  double bytes = 0;
  double copy_seconds = 1;
  for (size_t i = 0; i < measured.probes.size(); ++i) {
    const plan::Instruction& probe = measured.probes[i];
    const double seconds = measured.seconds[i];
    launch_seconds = std::min(launch_seconds, seconds);
    if (std::holds_alternative<plan::MatMul>(probe.operation)) {
      double& fastest = probe.inputs[0].type == proto::F32 ? f32_flops : f16_flops;
      fastest = std::max(fastest, MatMulFlops(probe) / seconds);
    } else if (std::holds_alternative<plan::Fused>(probe.operation) &&
               BytesTouched(probe) > bytes) {
      bytes = BytesTouched(probe);
      copy_seconds = seconds;
    }
  }
  device.set_f32_flops_per_second(ToThreeDigits(f32_flops));
  device.set_f16_flops_per_second(ToThreeDigits(f16_flops));
  device.set_memory_bytes_per_second(ToThreeDigits(bytes / copy_seconds));
  device.set_launch_seconds(ToThreeDigits(launch_seconds));
}

}  // namespace

absl::Status MeasureCpu(const Site& site, proto::Device& device,
                        std::vector<std::string>& warnings) {
  device.Clear();
  device.set_name(cpu::ProcessorName());
  device.set_memory_bytes(cpu::TotalMemoryBytes() / site.ranks_per_host);
  // The cores that compute also copy and add the messages.
  device.set_overlap_slowdown(1);
  proto::Cpu& cpu = *device.mutable_cpu();
  ABSL_ASSIGN_OR_RETURN(const int64_t cores, CoresOfHost(site));
  cpu.set_cores(cores);
  cpu.set_threads(site.options.threads);
  cpu.set_cache_bytes(cpu::CoreCacheBytes());

  const std::vector<int64_t> loads = LoadsOf(site);
  double worst_error = 0;
  for (const int64_t ranks : loads) {
    Site part = site;
    part.ranks_per_host = ranks;
    part.options.threads = ThreadsPerRank(cpu, ranks);
    part.seconds /= static_cast<double>(loads.size());
    ABSL_ASSIGN_OR_RETURN(const Measured measured, Measure(part, [&](int64_t rank) {
                            return CpuProbes(rank, ranks, part.options.threads);
                          }));
    proto::Cpu::Load& load = *cpu.add_loads();
    load.set_ranks(ranks);
    load.set_threads(part.options.threads);
    worst_error = std::max(worst_error, FitLoad(measured, cpu.cache_bytes(), load));
    if (ranks == site.ranks_per_host) SetRooflines(measured, device);
  }
  if (worst_error > kSuspectError) {
    warnings.push_back(absl::StrFormat(
        "the probes' times lie %.0f%% from their fitted costs; if other programs were running, "
        "calibrate again without them, or with more --seconds",
        100 * worst_error));
  }
  return absl::OkStatus();
}

}  // namespace apcc::calibration
