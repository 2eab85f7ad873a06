// Orders the work of a pipeline. Every schedule, built in or given, is a table with a row of work
// for each worker; one merge of the rows then places the transfers.
#ifndef APCC_PASSES_PIPELINE_SCHEDULE_H_
#define APCC_PASSES_PIPELINE_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/job.pb.h"

namespace apcc::pipeline {

enum class Work : uint8_t { kForward, kBackward, kWeightGradient };

// One stage of the model, virtual or not. Values flow from earlier chunks to later ones.
struct Chunk {
  // The set of ranks that runs it. Workers are numbered in the order of their first chunks.
  int worker = 0;
  // What one micro-batch holds: from its forward work until its backward work, from there until
  // its weight gradients, and all the way from the first to the last.
  int64_t forward_to_backward_bytes = 0;
  int64_t backward_to_weight_bytes = 0;
  int64_t forward_to_weight_bytes = 0;
};

// Values that the forward or the backward work of one chunk gives to the same work of another,
// which need not be its neighbour.
struct Transfer {
  Work work = Work::kForward;
  int from = 0;
  int to = 0;
};

struct Problem {
  std::vector<Chunk> chunks;
  std::vector<Transfer> transfers;
  int microbatches = 1;
  // If false, there is only forward work.
  bool trains = true;
  // If false, transfers run on the compute stream.
  bool overlaps = true;
};

struct Call {
  bool is_transfer = false;
  // In Problem.transfers, or in Problem.chunks.
  int index = 0;
  Work work = Work::kForward;
  int microbatch = 0;
};

// Whether the schedule has weight gradients as work of their own.
bool SplitsBackward(const proto::Pipeline& settings);

// All calls of a step, in one order in which each comes after those that it needs. Each worker
// makes its own in this order, so nothing deadlocks even if no send is buffered and a rank runs
// one collective at a time. A transfer stands where its values become ready.
absl::StatusOr<std::vector<Call>> Schedule(const Problem& problem, const proto::Pipeline& settings);

}  // namespace apcc::pipeline

#endif  // APCC_PASSES_PIPELINE_SCHEDULE_H_
