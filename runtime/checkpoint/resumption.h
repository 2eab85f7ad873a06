// How a plan goes on from a checkpoint, whatever mesh that was saved on.
//
//   ABSL_ASSIGN_OR_RETURN(Resumption resumption, Resumption::Create(plan, "run1"));
//   Session::Create(plan, {.seed = resumption.position().seed, .resumption = &resumption});
#ifndef APCC_RUNTIME_CHECKPOINT_RESUMPTION_H_
#define APCC_RUNTIME_CHECKPOINT_RESUMPTION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/backend.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/plan_state.h"

namespace apcc::checkpoint {

// Where a run stands between two steps.
struct Position {
  int64_t step = 0;
  int64_t batch = 0;
  uint64_t seed = 0;
  bool is_shuffled = false;
  // As DataFile::Identity. Empty if unknown.
  std::string data;
  // If the caller has replaced the plan's.
  std::optional<double> lr;
};

class Resumption {
 public:
  // Fails with InvalidArgument, naming tensors, if the checkpoint is another model's.
  static absl::StatusOr<Resumption> Create(const plan::Plan& plan, const std::string& folder);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  // The batch counts in this plan's batch size.
  Position position() const;
  // What makes the run differ from an uninterrupted one.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // A task that fills its one output with the `shard` of an entry of Plan.tensors: from the
  // checkpoint, or for one that is no part of it, from the plan. It must not outlast this.
  absl::StatusOr<std::unique_ptr<runtime::Task>> PrepareLoad(int tensor, Region shard,
                                                             uint64_t seed,
                                                             runtime::Backend& backend) const;

 private:
  Resumption(plan::Plan plan, Checkpoint checkpoint)
      : plan_(std::move(plan)), checkpoint_(std::move(checkpoint)) {}

  absl::Status MatchTensors(const std::vector<StateTensor>& state);
  absl::Status SetCounters(const std::vector<StateTensor>& state);
  void CompareSettings();
  absl::Status ReadLearningRate();

  plan::Plan plan_;
  Checkpoint checkpoint_;
  std::string data_;
  std::optional<double> lr_;
  // Both are by index in Plan.tensors: an index in Checkpoint.tensors, and a counter's bytes.
  std::map<int, int> stored_;
  std::map<int, std::string> counts_;
  std::vector<std::string> warnings_;
};

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_RESUMPTION_H_
