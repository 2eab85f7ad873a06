// Runs the streams of timelines in order of time, so that tasks that overlap can slow each other.
#ifndef APCC_COMPILER_ESTIMATE_CONTENTION_H_
#define APCC_COMPILER_ESTIMATE_CONTENTION_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/plan/timeline.h"

namespace apcc {

// What a task takes when it runs alone.
struct Demand {
  double seconds = 0;
  // The shares of that time in which it runs a kernel, runs a collective, and fills each link. A
  // passage is taken to spread them evenly.
  double kernels = 0;
  double collectives = 0;
  double local_link = 0;
  double network = 0;
};

// As plan::Simulate, but the tasks that run on a rank at one moment share its processors and each
// of its links fairly, and kernels lose a share of their speed to collectives: for each timeline,
// that in `overlap_slowdowns`. A collective goes at the rate of its slowest partner.
absl::Status SimulateContention(
    std::vector<plan::Timeline>& timelines, absl::Span<const double> overlap_slowdowns,
    absl::FunctionRef<Demand(const plan::RankProgram&, const plan::Task&)> demand_of);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_CONTENTION_H_
