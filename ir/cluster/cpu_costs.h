// The figures of a CPU that `apcc calibrate` has measured. Its ranks share a host, so what one of
// them gets depends on how many there are.
#ifndef APCC_IR_CLUSTER_CPU_COSTS_H_
#define APCC_IR_CLUSTER_CPU_COSTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "ir/cluster/cpu_work.h"
#include "proto/cluster.pb.h"

namespace apcc {

// Names the first figure that is missing or impossible. The others here need one that has passed.
absl::Status CheckCpu(const proto::Cpu& cpu);

// Of each of `ranks` on one host.
int ThreadsPerRank(const proto::Cpu& cpu, int64_t ranks);
// The seconds that each unit takes them. One that the file leaves out takes none.
CpuWork UnitSeconds(const proto::Cpu& cpu, int64_t ranks);

// Divides the memory and the cores of a host among a plan's `ranks`, if it is the only one that
// they use. Any other cluster stays as it is.
void ShareHostAmong(int64_t ranks, proto::Cluster& cluster);

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_CPU_COSTS_H_
