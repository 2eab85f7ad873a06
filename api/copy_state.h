// Moves a run from one session to another, in memory.
#ifndef APCC_API_COPY_STATE_H_
#define APCC_API_COPY_STATE_H_

#include "absl/status/status.h"
#include "runtime/session.h"

namespace apcc::api {

struct PlanSession {
  const plan::Plan& plan;
  runtime::Session& session;
};

// What a checkpoint would carry. Fails before anything changes unless both have the same state.
absl::Status CopyState(const PlanSession& from, const PlanSession& to);

// Converts between f32, f16 and bf16. `index` is in Plan.tensors.
absl::Status WriteConverted(const PlanSession& to, int index, const runtime::TensorView& values);
// Fills all of a tensor.
absl::Status WriteNumber(const PlanSession& to, int index, double value);

}  // namespace apcc::api

#endif  // APCC_API_COPY_STATE_H_
