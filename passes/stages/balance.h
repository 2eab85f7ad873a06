// Chooses a stage along the pipeline's axis for each op, and says what it chose.
#ifndef APCC_PASSES_STAGES_BALANCE_H_
#define APCC_PASSES_STAGES_BALANCE_H_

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

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_BALANCE_H_
