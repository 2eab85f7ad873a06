// Measures the links between ranks.
#ifndef APCC_COMPILER_CALIBRATE_LINKS_H_
#define APCC_COMPILER_CALIBRATE_LINKS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "compiler/calibrate/site.h"
#include "proto/cluster.pb.h"

namespace apcc::calibration {

enum class Reach : uint8_t { kWithinHosts, kBetweenHosts };

// Fits the cluster's local link or its network, which must have two ends. The cluster must be
// valid, and its device already measured.
absl::Status MeasureLink(const Site& site, Reach reach, proto::Cluster& cluster);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_LINKS_H_
