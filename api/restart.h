// A failure stops a session's ranks for good. If it has left the state whole, new ranks take over.
#ifndef APCC_API_RESTART_H_
#define APCC_API_RESTART_H_

#include "absl/status/statusor.h"
#include "api/copy_state.h"
#include "ir/plan/plan.h"
#include "runtime/session.h"

namespace apcc::api {

// False for a plan that only infers, and updates no buffer.
bool StepChangesWeights(const plan::Plan& plan);

// A session with the state of `failed`, which must be salvaged. `options` are those that started
// it, but its weights' files and its checkpoint need no longer exist.
absl::StatusOr<runtime::Session> Restarted(const PlanSession& failed,
                                           runtime::SessionOptions options);

}  // namespace apcc::api

#endif  // APCC_API_RESTART_H_
