// The job flags that say what is trained, and by which optimizer.
#ifndef APCC_COMMANDS_TRAINING_FLAGS_H_
#define APCC_COMMANDS_TRAINING_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "commands/flag.h"
#include "proto/job.pb.h"

namespace apcc::cli {

class TrainingFlags {
 public:
  FlagGroup DeclareProblem();
  FlagGroup DeclareOptimizer();
  absl::Status Apply(proto::Job& job) const;

 private:
  void ApplyProblem(proto::Job& job) const;
  absl::Status ApplyFormula(proto::Optimizer& optimizer) const;
  absl::Status ApplyGroups(proto::Optimizer& optimizer) const;
  void ApplySchedules(proto::Optimizer& optimizer) const;

  std::string loss_;
  std::vector<std::string> freeze_;
  std::vector<std::string> train_only_;
  std::vector<std::string> stop_gradient_;
  bool output_gradients_ = false;
  bool no_evaluation_ = false;
  bool allow_unused_inputs_ = false;
  bool allow_lost_updates_ = false;

  std::string optimizer_;
  std::optional<double> lr_;
  std::optional<double> weight_decay_;
  std::optional<double> momentum_;
  std::optional<double> beta1_;
  std::optional<double> beta2_;
  std::optional<double> epsilon_;
  std::optional<double> clip_norm_;
  std::vector<std::string> lr_for_;
  std::vector<std::string> weight_decay_for_;

  std::optional<proto::LrSchedule::Decay> decay_;
  std::optional<int64_t> warmup_steps_;
  std::optional<int64_t> total_steps_;
  std::optional<double> final_ratio_;
  std::optional<double> loss_scale_;
  std::optional<int64_t> loss_scale_interval_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_TRAINING_FLAGS_H_
