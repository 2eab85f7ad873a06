// The steps of `apcc run`: each is run, shown, judged, and perhaps saved and evaluated.
#ifndef APCC_COMMANDS_STEP_LOOP_H_
#define APCC_COMMANDS_STEP_LOOP_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "commands/checkpointing.h"
#include "commands/console.h"
#include "commands/evaluating.h"
#include "runtime/data.h"
#include "runtime/session.h"

namespace apcc::cli {

struct StepLoop {
  const plan::Plan& plan;
  runtime::Session& session;
  // Null for a plan without inputs.
  runtime::DataFile* data = nullptr;
  Checkpointing& checkpoints;
  Evaluating& evaluation;
  // As in SessionOptions.
  const launch::Job* job = nullptr;
  Console& console;
  bool json = false;
  // Whether the session traces the last step.
  bool traces = false;
};

// Goes on from the position of `loop.checkpoints`. In a job, all ranks call this, and rank 0
// prints. The caller saves and evaluates after the last step.
absl::Status RunSteps(const StepLoop& loop, int64_t steps);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_STEP_LOOP_H_
