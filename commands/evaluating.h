// The part of `apcc run` behind --eval, --eval-data, --eval-every and --eval-steps.
#ifndef APCC_COMMANDS_EVALUATING_H_
#define APCC_COMMANDS_EVALUATING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/console.h"
#include "commands/flag.h"
#include "runtime/data.h"
#include "runtime/launch/job.h"
#include "runtime/session.h"

namespace apcc::cli {

// For --eval: the plan's evaluation program as a plan of its own. An inference plan is its own.
absl::StatusOr<plan::Plan> EvaluationProgram(const plan::Plan& plan, const std::string& path);

// Its functions are called in this order, by all ranks. Without the flags, they do nothing.
class Evaluating {
 public:
  FlagGroup Declare();

  // Checks the flags, and gives the verified program that the run's steps take.
  absl::StatusOr<plan::Plan> Choose(const plan::Plan& plan, const std::string& path,
                                    bool saves_checkpoints) const;
  // Opens the evaluation data, and has `options` ask for the program.
  absl::Status Open(const plan::Plan& plan, runtime::SessionOptions& options);
  // Evaluates and prints the mean loss, if it is time to. `step` is the one that has just ended.
  absl::Status AfterStep(runtime::Session& session, int64_t step, bool is_last, bool json,
                         Console& console);

  bool only_evaluates() const { return only_evaluates_; }
  const std::vector<std::string>& data_paths() const { return paths_; }
  std::vector<std::string> warnings() const;

 private:
  bool leads() const { return job_ == nullptr || job_->rank() == 0; }
  // Only rank 0 gets it.
  absl::StatusOr<double> MeanLoss(runtime::Session& session);

  bool only_evaluates_ = false;
  std::vector<std::string> paths_;
  std::optional<int64_t> every_;
  std::optional<int64_t> steps_;

  const launch::Job* job_ = nullptr;
  std::optional<runtime::DataFile> data_;
  std::string loss_name_;
  int64_t batches_ = 0;
  // The one that is being evaluated.
  int64_t batch_ = 0;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_EVALUATING_H_
