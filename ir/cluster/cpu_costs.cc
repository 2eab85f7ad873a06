#include "ir/cluster/cpu_costs.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"

namespace apcc {
namespace {

constexpr int64_t kMostOnAHost = 1 << 16;
constexpr int64_t kMostBytes = int64_t{1} << 62;

absl::Status CheckRange(double value, double least, double most, std::string_view field) {
  if (value >= least && value <= most) return absl::OkStatus();
  return Invalid("the cluster's cpu.", field, " must be between ", least, " and ", most);
}

// How many threads take turns on a core.
double Crowding(const proto::Cpu& cpu, int64_t ranks, int64_t threads) {
  return std::max(1.0, static_cast<double>(ranks * threads) / static_cast<double>(cpu.cores()));
}

double CoresPerRank(const proto::Cpu& cpu, int64_t ranks) {
  const int threads = ThreadsPerRank(cpu, ranks);
  return threads / Crowding(cpu, ranks, threads);
}

}  // namespace

absl::Status CheckCpu(const proto::Cpu& cpu) {
  const auto check_count = [](int64_t count, double least, std::string_view field) {
    return CheckRange(static_cast<double>(count), least, kMostOnAHost, field);
  };
  ABSL_RETURN_IF_ERROR(check_count(cpu.cores(), 1, "cores"));
  ABSL_RETURN_IF_ERROR(check_count(cpu.threads(), 0, "threads"));
  ABSL_RETURN_IF_ERROR(CheckRange(static_cast<double>(cpu.cache_bytes()), 0, 1e12, "cache_bytes"));
  if (cpu.loads().empty()) {
    return Invalid(
        "the cluster's cpu has no loads; write it with `apcc calibrate`, or leave it out");
  }
  for (const proto::Cpu::Load& load : cpu.loads()) {
    ABSL_RETURN_IF_ERROR(check_count(load.ranks(), 1, "loads.ranks"));
    ABSL_RETURN_IF_ERROR(check_count(load.threads(), 1, "loads.threads"));
    for (const proto::Cpu::Cost& cost : load.costs()) {
      if (!FindCpuUnit(cost.of())) {
        return Invalid("the cluster's cpu has a cost of '", absl::CHexEscape(cost.of()),
                       "', which is no unit of work; run `apcc calibrate` again");
      }
      ABSL_RETURN_IF_ERROR(
          CheckRange(cost.seconds(), 0, 3600, absl::StrCat("cost of ", cost.of())));
    }
  }
  return absl::OkStatus();
}

int ThreadsPerRank(const proto::Cpu& cpu, int64_t ranks) {
  return static_cast<int>(cpu.threads() > 0 ? cpu.threads()
                                            : std::max<int64_t>(cpu.cores() / ranks, 1));
}

CpuWork UnitSeconds(const proto::Cpu& cpu, int64_t ranks) {
  const proto::Cpu::Load& nearest =
      *std::ranges::min_element(cpu.loads(), {}, [&](const proto::Cpu::Load& load) {
        return std::abs(std::log(static_cast<double>(load.ranks()) / static_cast<double>(ranks)));
      });
  CpuWork seconds;
  for (const proto::Cpu::Cost& cost : nearest.costs()) {
    if (const std::optional<CpuUnit> unit = FindCpuUnit(cost.of())) seconds[*unit] = cost.seconds();
  }
  return seconds * (Crowding(cpu, ranks, ThreadsPerRank(cpu, ranks)) /
                    Crowding(cpu, nearest.ranks(), nearest.threads()));
}

void ShareHostAmong(int64_t ranks, proto::Cluster& cluster) {
  const int64_t before = cluster.devices_per_node();
  const bool has_more_hosts = cluster.nodes() > 1 || !cluster.more_nodes().empty();
  if (!cluster.device().has_cpu() || ranks < 1 || ranks == before ||
      (ranks > before && (has_more_hosts || !cluster.has_local_link()))) {
    return;
  }
  proto::Device& device = *cluster.mutable_device();
  const double gain = CoresPerRank(device.cpu(), ranks) / CoresPerRank(device.cpu(), before);
  const auto scaled = [&](double rate) { return std::max(rate * gain, 1.0); };
  device.set_f32_flops_per_second(scaled(device.f32_flops_per_second()));
  device.set_f16_flops_per_second(scaled(device.f16_flops_per_second()));
  device.set_memory_bytes_per_second(scaled(device.memory_bytes_per_second()));
  const int64_t host_bytes = std::min(device.memory_bytes(), kMostBytes / before) * before;
  device.set_memory_bytes(std::max<int64_t>(host_bytes / ranks, 1));
  cluster.set_devices_per_node(ranks);
}

}  // namespace apcc
