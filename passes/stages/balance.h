// Chooses a stage along the pipeline's axis for each op, and says what it chose.
#ifndef APCC_PASSES_STAGES_BALANCE_H_
#define APCC_PASSES_STAGES_BALANCE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/cluster/cluster.h"
#include "passes/stages/model_graph.h"
#include "proto/job.pb.h"

namespace apcc::stages {

struct Balance {
  Places places;
  // For the user: what each stage holds.
  std::string summary;
};

// `mesh` is the job's, and `program` is laid out on its first stage.
absl::StatusOr<Balance> BalanceStages(ProgramOp program, const ModelGraph& graph, const Mesh& mesh,
                                      const proto::Job& job, const Cluster& cluster);

// Has BalanceStages plan for this much memory, in place of the cluster's.
void LimitStageMemory(ProgramOp program, int64_t bytes);

struct CutReport {
  // The most that BalanceStages expects a rank to need, and the limit that it had.
  int64_t expected_bytes = 0;
  int64_t limit_bytes = 0;
  // Whether the limit made the slowest stage notably slower.
  bool is_uneven = false;
};
// Nothing unless BalanceStages has cut the program. Removes that and the limit from it.
std::optional<CutReport> TakeCutReport(ProgramOp program);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_BALANCE_H_
