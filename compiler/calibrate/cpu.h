// Measures a host's processors.
#ifndef APCC_COMPILER_CALIBRATE_CPU_H_
#define APCC_COMPILER_CALIBRATE_CPU_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/calibrate/probe_program.h"
#include "compiler/calibrate/site.h"
#include "proto/cluster.pb.h"

namespace apcc::calibration {

// Between them, these do every unit of CpuWork. They grow with the threads.
Probes CpuProbes(int64_t rank, int64_t ranks_per_host, int threads);

// Replaces all of `device`.
absl::Status MeasureCpu(const Site& site, proto::Device& device,
                        std::vector<std::string>& warnings);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_CPU_H_
