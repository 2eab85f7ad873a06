// Decides when a training run has gone wrong for good.
#ifndef APCC_COMMANDS_DIVERGENCE_H_
#define APCC_COMMANDS_DIVERGENCE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "commands/step_log.h"
#include "ir/plan/plan.h"

namespace apcc::cli {

struct Divergence {
  std::string fact;
  std::string advice;
};

// A loss that is not finite ends a run, unless loss scaling has skipped that step. Then the next
// batches get a chance, since the weights are unharmed, unless the step updates a buffer.
class DivergenceWatch {
 public:
  explicit DivergenceWatch(const plan::Plan& plan);

  // Takes each step of a training run in turn.
  std::optional<Divergence> Judge(const StepRecord& record, bool is_last);
  // Whether the latest loss was not finite, so that the state should replace no checkpoint yet.
  bool is_in_doubt() const { return bad_steps_ > 0; }

 private:
  // One of the model's float buffers that a step writes, such as a running mean.
  std::optional<std::string> updated_buffer_;
  // In a row, up to the latest.
  int64_t bad_steps_ = 0;
  bool has_had_finite_loss_ = false;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_DIVERGENCE_H_
