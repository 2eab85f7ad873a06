#include "api/restart.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "runtime/plan_tensors.h"

namespace apcc::api {

bool StepChangesWeights(const plan::Plan& plan) {
  const proto::Plan& message = plan.message();
  if (message.has_loss()) return true;
  for (const proto::Stage& stage : message.stages()) {
    for (const proto::Section& section : stage.sections()) {
      for (const proto::Instruction& instruction : section.instructions()) {
        for (const proto::View& view : instruction.outputs()) {
          const proto::Buffer& buffer = stage.buffers(view.buffer());
          if (buffer.has_tensor() && runtime::IsWeight(message.tensors(buffer.tensor())))
            return true;
        }
      }
    }
  }
  return false;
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
