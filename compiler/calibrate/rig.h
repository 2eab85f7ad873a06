// Runs probes through the real back end and transport, and times them. In a job, all ranks make the
// same calls in the same order, and all get the same times.
#ifndef APCC_COMPILER_CALIBRATE_RIG_H_
#define APCC_COMPILER_CALIBRATE_RIG_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/calibrate/probe_program.h"
#include "compiler/calibrate/site.h"

namespace apcc::calibration {

// All ranks must have equally many probes, and arenas of one size.
using ProbesOfRank = absl::FunctionRef<Probes(int64_t rank)>;

struct Measured {
  // Those of this process's first rank.
  std::vector<plan::Instruction> probes;
  // For each, its median over the rounds. In a round, a kernel takes the mean of its ranks, and a
  // collective as long as on the rank that waited least for the others.
  std::vector<double> seconds;
  // The median round, from its start until the last rank has finished.
  double round_seconds = 0;
  // From MeasureLargest.
  int64_t size = 0;
};

// After a round to warm up, runs rounds of all probes for the site's seconds, and at least one.
absl::StatusOr<Measured> Measure(const Site& site, ProbesOfRank probes_of);

struct Growth {
  // Ascending.
  std::initializer_list<int64_t> sizes;
  // The most by which a round of one size is longer than one of the size before.
  double slowdown = 1;
};
// Measures at the largest size of which a few rounds fit in the site's seconds, or else the first.
absl::StatusOr<Measured> MeasureLargest(
    const Site& site, const Growth& growth,
    absl::FunctionRef<Probes(int64_t rank, int64_t size)> probes_of);

// The fastest of a few rounds that run as untraced steps do: on a GPU, as a graph.
absl::StatusOr<double> MeasureWholeRound(const Site& site, ProbesOfRank probes_of);

}  // namespace apcc::calibration

#endif  // APCC_COMPILER_CALIBRATE_RIG_H_
