// Which of a plan's tensors a step changes.
#ifndef APCC_IR_PLAN_WRITTEN_TENSORS_H_
#define APCC_IR_PLAN_WRITTEN_TENSORS_H_

#include "absl/functional/function_ref.h"
#include "proto/plan.pb.h"

namespace apcc::plan {

// The first that `is_wanted`, in the order of the stages and their sections. Null if there is none.
const proto::Tensor* FindWrittenTensor(const proto::Plan& plan,
                                       absl::FunctionRef<bool(const proto::Tensor&)> is_wanted);

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_WRITTEN_TENSORS_H_
