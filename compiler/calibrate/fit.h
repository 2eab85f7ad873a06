// Finds the figures under which the estimator's times are those that were measured.
#ifndef APCC_COMPILER_CALIBRATE_FIT_H_
#define APCC_COMPILER_CALIBRATE_FIT_H_

#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/cluster/cluster.h"
#include "ir/cluster/cpu_work.h"
#include "proto/cluster.pb.h"

namespace apcc::calibration {

// The seconds of each unit, none negative, with the least squared relative error. All
// `seconds` here must be positive.
CpuWork FitUnitSeconds(absl::Span<const CpuWork> works, absl::Span<const double> seconds);

struct Sample {
  std::function<double(const Cluster&)> estimate;
  // As measured.
  double seconds = 0;
};

// The values that a figure may take.
struct Range {
  double fastest = 0;
  double slowest = 0;
};
inline constexpr Range kEfficiencies = {1, 0.001};
inline constexpr Range kRates = {1e18, 1};
inline constexpr Range kDelays = {1e-9, 100};

// `set` stores a figure in `cluster`. It is left at the value, to three digits, with which the
// samples' estimates are as much too high as too low, in proportion. Fails on an invalid cluster.
absl::Status FitFigure(absl::FunctionRef<void(double)> set, Range range,
                       absl::Span<const Sample> samples, const proto::Cluster& cluster);

double ToThreeDigits(double value);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_FIT_H_
