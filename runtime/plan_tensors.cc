#include "runtime/plan_tensors.h"

#include <algorithm>

namespace apcc::runtime {

bool IsInput(const proto::Tensor& tensor) { return tensor.role() == proto::Tensor::INPUT; }

bool IsOutput(const proto::Tensor& tensor) { return tensor.role() == proto::Tensor::OUTPUT; }

bool IsModelOutput(const proto::Tensor& tensor) { return IsOutput(tensor) && !tensor.statistic(); }

bool IsWeight(const proto::Tensor& tensor) {
  return (tensor.role() == proto::Tensor::PARAMETER || tensor.role() == proto::Tensor::BUFFER) &&
         tensor.name() != "random:seed" && tensor.name() != "random:step";
}

TensorSpec SpecOf(const plan::Plan& plan, const proto::Tensor& tensor) {
  return {std::string(tensor.name()), tensor.type(), plan.shardings()[tensor.sharding()].shape()};
}

std::vector<std::string> NamesOf(const proto::Tensor& tensor) {
  std::vector<std::string> names = {std::string(tensor.name())};
  for (const auto& alias : tensor.aliases()) {
    if (std::ranges::find(names, alias) == names.end()) names.emplace_back(alias);
  }
  return names;
}

}  // namespace apcc::runtime
