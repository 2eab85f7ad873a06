#include "compiler/calibrate/fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace apcc::calibration {
namespace {

constexpr int kSweeps = 3000;
constexpr int kHalvings = 24;

}  // namespace

CpuWork FitUnitSeconds(absl::Span<const CpuWork> works, absl::Span<const double> seconds) {
  // For each unit, the share of each probe's time that one second per unit would explain.
  std::vector<std::vector<double>> shares(kCpuUnits);
  for (size_t unit = 0; unit < kCpuUnits; ++unit) {
    for (size_t i = 0; i < works.size(); ++i) {
      shares[unit].push_back(works[i][static_cast<CpuUnit>(unit)] / seconds[i]);
    }
  }
  // Each cost in turn takes its best value while the others stay.
  CpuWork costs;
  std::vector<double> unexplained(works.size(), 1);
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (size_t unit = 0; unit < kCpuUnits; ++unit) {
      const std::vector<double>& share = shares[unit];
      const double weight = std::inner_product(share.begin(), share.end(), share.begin(), 0.0);
      if (weight == 0) continue;
      double& cost = costs[static_cast<CpuUnit>(unit)];
      const double change = std::max(
          -cost, std::inner_product(share.begin(), share.end(), unexplained.begin(), 0.0) / weight);
      cost += change;
      for (size_t i = 0; i < share.size(); ++i) unexplained[i] -= change * share[i];
    }
  }
  return costs;
}

absl::Status FitFigure(absl::FunctionRef<void(double)> set, Range range,
                       absl::Span<const Sample> samples, const proto::Cluster& cluster) {
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = std::sqrt(range.fastest * range.slowest);
    set(middle);
    ABSL_ASSIGN_OR_RETURN(const Cluster candidate, Cluster::Create(cluster));
    double excess = 0;
    for (const Sample& sample : samples) {
      excess += std::log(sample.estimate(candidate) / sample.seconds);
    }
    (excess > 0 ? range.slowest : range.fastest) = middle;
  }
  set(ToThreeDigits(range.fastest));
  return absl::OkStatus();
}

double ToThreeDigits(double value) {
  double rounded = 0;
  return absl::SimpleAtod(absl::StrFormat("%.3g", value), &rounded) ? rounded : value;
}

}  // namespace apcc::calibration
