// A schedule as data: what each worker computes, in order.
#ifndef APCC_PASSES_PIPELINE_TABLE_H_
#define APCC_PASSES_PIPELINE_TABLE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/pipeline/schedule.h"

namespace apcc::pipeline {

struct Entry {
  Work work = Work::kForward;
  int chunk = 0;
  int microbatch = 0;
};

using Row = std::vector<Entry>;
// A row for each worker.
using Table = std::vector<Row>;

// The chunks of each worker, in ascending order.
std::vector<std::vector<int>> ChunksByWorker(const Problem& problem);

// Numbers a problem's entries from 0 to EntryCount.
inline size_t EntryIndex(const Problem& problem, const Entry& entry) {
  const size_t piece = static_cast<size_t>(entry.microbatch) * problem.chunks.size() + entry.chunk;
  return piece * 3 + static_cast<size_t>(entry.work);
}
inline size_t EntryCount(const Problem& problem) {
  return EntryIndex(problem, {.microbatch = problem.microbatches});
}

// As a job writes it: "F3", or "F3.1" on a worker with several chunks.
std::string EntryText(const Problem& problem, const Entry& entry);

// The job's table, which must have all work exactly once. A problem that does not train takes only
// the forward work from it, so that a training job's table serves its evaluation too.
absl::StatusOr<Table> ParseTable(const Problem& problem, const proto::Pipeline& settings);

}  // namespace apcc::pipeline

#endif  // APCC_PASSES_PIPELINE_TABLE_H_
