// Facts about the entries of Plan.tensors.
#ifndef APCC_RUNTIME_PLAN_TENSORS_H_
#define APCC_RUNTIME_PLAN_TENSORS_H_

#include <string>
#include <vector>

#include "ir/plan/plan.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

bool IsInput(const proto::Tensor& tensor);
bool IsOutput(const proto::Tensor& tensor);
// An output that is no statistic.
bool IsModelOutput(const proto::Tensor& tensor);
// A parameter or a buffer of the model. The state of random numbers is neither.
bool IsWeight(const proto::Tensor& tensor);

TensorSpec SpecOf(const plan::Plan& plan, const proto::Tensor& tensor);
// The first is the tensor's own.
std::vector<std::string> NamesOf(const proto::Tensor& tensor);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_PLAN_TENSORS_H_
