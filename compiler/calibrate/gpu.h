// Measures a GPU.
#ifndef APCC_COMPILER_CALIBRATE_GPU_H_
#define APCC_COMPILER_CALIBRATE_GPU_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/calibrate/site.h"
#include "proto/cluster.pb.h"

namespace apcc::calibration {

// A cluster of the site's size, whose links are still a preset's. What is not measured, such as the
// tiles, comes from the preset of the same GPU, or else from an A100's.
absl::StatusOr<proto::Cluster> MeasureGpu(const Site& site, std::vector<std::string>& warnings);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_GPU_H_
