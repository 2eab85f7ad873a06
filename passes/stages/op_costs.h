// Estimates what each op of a forward pass will cost in a whole step, before that step exists.
#ifndef APCC_PASSES_STAGES_OP_COSTS_H_
#define APCC_PASSES_STAGES_OP_COSTS_H_

#include <cstdint>
#include <vector>

#include "ir/cluster/cluster.h"
#include "passes/stages/model_graph.h"
#include "proto/job.pb.h"

namespace apcc::stages {

// For one micro-batch, forward and backward, on the rank with the largest shards.
struct OpCost {
  double seconds = 0;
  // Of a state, with its gradient and optimizer state, or of an input.
  int64_t lasting_bytes = 0;
  // For the backward pass. A value counts for the first op that needs it.
  int64_t kept_bytes = 0;
  int64_t passing_bytes = 0;

  // To a stage that reads the result from another.
  double transfer_seconds = 0;
  int64_t copy_bytes = 0;
};

struct CostSettings {
  const proto::Job& job;
  const Cluster& cluster;
  // The one on which the program is laid out.
  const Mesh& mesh;
  bool transfers_cross_nodes = false;
  // What `--recompute auto` is taken to be: none, selective or full.
  proto::Recompute assumed = proto::RECOMPUTE_NONE;
};

// Those of main ops, states and inputs.
std::vector<OpCost> EstimateOps(ProgramOp program, const ModelGraph& graph,
                                const CostSettings& settings);

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_OP_COSTS_H_
