// Prices one step of a plan by simulating its streams, waits and rendezvous on a cluster.
//
//   ABSL_ASSIGN_OR_RETURN(Cluster cluster, Cluster::Preset("h100:4x8", plan.world_size()));
//   ABSL_ASSIGN_OR_RETURN(Estimate estimate, EstimatePlan(plan, cluster));
#ifndef APCC_COMPILER_ESTIMATE_ESTIMATE_H_
#define APCC_COMPILER_ESTIMATE_ESTIMATE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/cluster/cluster.h"
#include "ir/plan/plan.h"

namespace apcc {

class TimeModel;

// One step's collectives of one kind over the same axes, on the rank that receives most by them.
struct Traffic {
  proto::CollectiveKind kind = proto::ALL_REDUCE;
  std::vector<std::string> axes;
  // An instruction is one call, however many tensors it moves.
  int64_t count = 0;
  int64_t bytes_received = 0;
  bool operator==(const Traffic&) const = default;
};

// One step's collectives of one kind over the same axes that change the layout of the same
// tensor, on the rank that receives most by them.
struct ReshardCost {
  // The model's own name for the tensor or the node that makes it, and its module; may be empty.
  std::string name;
  std::string module;
  proto::CollectiveKind kind = proto::ALL_REDUCE;
  std::vector<std::string> axes;
  int64_t count = 0;
  int64_t bytes_received = 0;
  // The time on the links, hidden or not. A call with several tensors goes by one name.
  double seconds = 0;
  bool operator==(const ReshardCost&) const = default;
};

// Memory is that of the rank with the most. Axes are the job's if it has a pipeline axis. Else,
// with several meshes, one is named "MESH.AXIS".
struct Estimate {
  std::string cluster_name;
  int64_t ranks = 0;
  std::vector<Mesh::Axis> mesh;

  double step_seconds = 0;
  // Of the rank that computes longest: the time in which a kernel runs, and that in which only
  // collectives do. For the rest of the step it waits for other ranks.
  double compute_seconds = 0;
  double exposed_communication_seconds = 0;
  // The model's matmul FLOPs over what the ranks' devices could do in a step at their dense peak.
  double mfu = 0;
  // The share of the step in which a stage waits for other stages, averaged over stages.
  double bubble_fraction = 0;

  int64_t peak_memory_bytes = 0;
  // Parameters, a gradient for each trained one, and optimizer state.
  int64_t model_state_bytes = 0;
  // The smallest among the ranks that have the peak.
  int64_t device_memory_bytes = 0;
  // Whether every rank fits its own device.
  bool fits = true;
  // The most by which a rank does not, or 0.
  int64_t excess_bytes = 0;

  // Sorted by kind, then axes.
  std::vector<Traffic> collectives;
  // The costliest first.
  std::vector<ReshardCost> reshards;

  bool operator==(const Estimate&) const = default;
};

struct EstimateOptions {
  // Visits every instruction of every call on every rank. By default, one rank stands for each
  // class of ir/plan/rank_classes.h, and one task for each passage of ir/plan/passages.h.
  bool every_rank = false;
  // Whether what runs at once on a rank shares its links and processors. A passage is slowed as
  // a whole, so with this `every_rank` may differ a little.
  bool contention = true;
  // Default: the cluster's rooflines. See compiler/estimate/time_model.h.
  const TimeModel* time_model = nullptr;
};

// Fails with InvalidArgument if the cluster has fewer devices than the plan has ranks, and with
// FailedPrecondition if the step cannot finish, which plan::Verify rules out.
absl::StatusOr<Estimate> EstimatePlan(const plan::Plan& plan, const Cluster& cluster,
                                      const EstimateOptions& options = {});

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_ESTIMATE_H_
