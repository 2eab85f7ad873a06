// Merges the rows of a table into one order, and places the transfers.
#ifndef APCC_PASSES_PIPELINE_MERGE_H_
#define APCC_PASSES_PIPELINE_MERGE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "passes/pipeline/table.h"

namespace apcc::pipeline {

// Simulates the table as if all workers were equally loaded, with fixed costs, so the order is the
// same for every cluster. Work is listed when it ends, and its transfers straight after it. So a
// transfer never stands behind work that is still running, or behind a transfer that is not ready.
//
// Without overlap, a transfer stops both workers. They then go in lockstep, and exchange values
// when both have ended some work.
//
// `table` has all work exactly once. `delays` only hold work back, as transfers would. Fails if
// rows wait for each other, and names the entries.
absl::StatusOr<std::vector<Call>> Merge(const Problem& problem, const Table& table,
                                        const std::vector<Transfer>& delays);

}  // namespace apcc::pipeline

#endif  // APCC_PASSES_PIPELINE_MERGE_H_
