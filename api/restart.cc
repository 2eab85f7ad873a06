#include "api/restart.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "ir/plan/written_tensors.h"
#include "runtime/plan_tensors.h"

namespace apcc::api {

bool StepChangesWeights(const plan::Plan& plan) {
  return plan.message().has_loss() ||
         plan::FindWrittenTensor(plan.message(), runtime::IsWeight) != nullptr;
}

absl::StatusOr<runtime::Session> Restarted(const PlanSession& failed,
                                           runtime::SessionOptions options) {
  proto::Plan message = failed.plan.message();
  for (proto::Tensor& tensor : *message.mutable_tensors()) {
    if (runtime::IsWeight(tensor)) tensor.mutable_source()->set_fill(0);
  }
  ABSL_ASSIGN_OR_RETURN(const plan::Plan blank, plan::Plan::Create(std::move(message)));
  options.weights_path.clear();
  options.later_weights_paths.clear();
  ABSL_ASSIGN_OR_RETURN(runtime::Session session, runtime::Session::Create(blank, options));
  ABSL_RETURN_IF_ERROR(CopyState(failed, {failed.plan, session}));
  return session;
}

}  // namespace apcc::api
