// Facts about the entries of Plan.tensors.
#ifndef APCC_RUNTIME_PLAN_TENSORS_H_
#define APCC_RUNTIME_PLAN_TENSORS_H_

#include <cstdint>
#include <map>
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

// As the outside sees it, with its micro-batches joined.
TensorSpec SpecOf(const plan::Plan& plan, const proto::Tensor& tensor);
// For each input but the scalars, the ascending rows of a batch of which the rank holds a part.
std::map<std::string, std::vector<Run>> InputRowsOf(const plan::Plan& plan, int64_t rank);
// The first is the tensor's own.
std::vector<std::string> NamesOf(const proto::Tensor& tensor);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_PLAN_TENSORS_H_
