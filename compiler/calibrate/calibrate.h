// Measures the machine or the launch that this process is part of, through the back end and the
// transport that a run would use. docs/clusters.md has the method.
#ifndef APCC_COMPILER_CALIBRATE_CALIBRATE_H_
#define APCC_COMPILER_CALIBRATE_CALIBRATE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/cluster.pb.h"
#include "runtime/session_options.h"

namespace apcc::calibration {

struct Calibration {
  // It is valid, but has no name.
  proto::Cluster cluster;
  std::vector<std::string> warnings;
};

// Of `options`, it reads the job, the back end, the threads and the timeout. Without a job, `ranks`
// run in this process, and on GPUs there can be only one. In a job, all ranks call it, and the
// result is rank 0's. It times probes for about `seconds`.
absl::StatusOr<Calibration> Calibrate(const runtime::SessionOptions& options, int64_t ranks,
                                      double seconds);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_CALIBRATE_H_
