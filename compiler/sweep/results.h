// What a sweep found on each cluster, and what a run would take there.
#ifndef APCC_COMPILER_SWEEP_RESULTS_H_
#define APCC_COMPILER_SWEEP_RESULTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/estimate/estimate.h"
#include "compiler/sweep/candidates.h"

namespace apcc::sweep {

struct Row {
  Candidate cluster;
  // If the search failed, the rest is empty.
  absl::Status status;
  // Of the fastest plan that fits, or else of the smallest.
  std::string layout;
  Estimate estimate;
  bool ran_out_of_time = false;

  bool fits() const { return status.ok() && estimate.fits; }
};

struct Results {
  std::string model;
  int64_t steps = 1;
  std::vector<Row> rows;
};

// One object on one line, with no newline at its end.
std::string ResultsJson(const Results& results);
// An aligned table, then the fastest and the cheapest. Every line ends in a newline.
std::string ResultsTable(const Results& results);

}  // namespace apcc::sweep

#endif  // APCC_COMPILER_SWEEP_RESULTS_H_
