// The traces of a step that an executor has timed.
#ifndef APCC_RUNTIME_STEP_TRACES_H_
#define APCC_RUNTIME_STEP_TRACES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"
#include "ir/plan/trace.h"
#include "runtime/executor.h"
#include "runtime/launch/job.h"

namespace apcc::runtime {

// As Session::ReadTraces. `job` may be null.
absl::StatusOr<std::vector<plan::RankTrace>> CollectTraces(const plan::Plan& plan,
                                                           const Executor& executor,
                                                           const launch::Job* job);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_STEP_TRACES_H_
