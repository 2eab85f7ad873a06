// The ranks that a Session holds, and what they start from.
#ifndef APCC_RUNTIME_SESSION_RANKS_H_
#define APCC_RUNTIME_SESSION_RANKS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "runtime/executor.h"
#include "runtime/session_options.h"

namespace apcc::runtime {

struct StartedRanks {
  std::unique_ptr<Executor> executor;
  // If the options ask for it.
  std::optional<plan::Plan> evaluation;
  // As Session gives them.
  int threads = 1;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Makes all ranks of the plan, or this process's own in a job, and runs their start-up.
absl::StatusOr<StartedRanks> StartRanks(const plan::Plan& plan, const SessionOptions& options);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_SESSION_RANKS_H_
