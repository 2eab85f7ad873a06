#include "compiler/estimate/cpu_time.h"

#include <array>

#include "ir/cluster/cpu_costs.h"
#include "runtime/cpu/kernel.h"

namespace apcc {

CpuWork CpuKernelWork(const plan::Instruction& instruction, int threads, int64_t cache_bytes) {
  const auto kernel = cpu::PrepareKernel(instruction, threads);
  if (!kernel.ok()) return {};
  CpuWork work = (*kernel)->work();
  work[CpuUnit::kKernel] += 1;

  // The less a kernel touches, the more of it is still there from the kernels before.
  constexpr std::array kTraffic = {CpuUnit::kReadByte, CpuUnit::kWrittenByte,
                                   CpuUnit::kUpdatedByte};
  double bytes = 0;
  for (const CpuUnit unit : kTraffic) bytes += work[unit];
  if (bytes == 0) return work;
  const double missed = bytes / (bytes + static_cast<double>(cache_bytes));
  for (const CpuUnit unit : kTraffic) work[unit] *= missed;
  work[CpuUnit::kCachedByte] += bytes * (1 - missed);
  return work;
}

double CpuKernelSeconds(const plan::Instruction& instruction, const proto::Cpu& cpu,
                        int64_t ranks) {
  return CpuKernelWork(instruction, ThreadsPerRank(cpu, ranks), cpu.cache_bytes())
      .Dot(UnitSeconds(cpu, ranks));
}

}  // namespace apcc
