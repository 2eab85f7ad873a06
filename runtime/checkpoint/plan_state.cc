#include "runtime/checkpoint/plan_state.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/plan/training_names.h"
#include "runtime/plan_tensors.h"

namespace apcc::checkpoint {
namespace {

const std::string& MeshName(const plan::Plan& plan, const proto::Tensor& tensor) {
  return plan.shardings()[tensor.sharding()].mesh.name();
}

bool IsMeshState(const plan::Plan& plan, const proto::Tensor& tensor, std::string_view suffix) {
  return tensor.role() == proto::Tensor::OPTIMIZER_STATE &&
         tensor.name() == absl::StrCat(MeshName(plan, tensor), suffix);
}

// By the index of their parameters.
std::map<int, Counter> FindCounters(const plan::Plan& plan) {
  const auto& tensors = plan.message().tensors();
  std::map<std::string_view, std::map<std::string_view, int>> trained_by_mesh;
  for (int i = 0; i < tensors.size(); ++i) {
    if (tensors[i].trained()) trained_by_mesh[MeshName(plan, tensors[i])][tensors[i].name()] = i;
  }
  std::map<int, Counter> counters;
  for (int i = 0; i < tensors.size(); ++i) {
    const Sharding& sharding = plan.shardings()[tensors[i].sharding()];
    if (!IsMeshState(plan, tensors[i], plan::kCountsSuffix) || !sharding.SplitAxes().empty()) {
      continue;
    }
    const Shape shape = sharding.shape();
    int64_t element = 0;
    for (const auto& [name, parameter] : trained_by_mesh[MeshName(plan, tensors[i])]) {
      if (element < ElementCount(shape)) counters[parameter] = {i, element};
      if (!shape.empty()) ++element;
    }
  }
  return counters;
}

std::optional<proto::StoredTensor::Role> StoredRole(const proto::Tensor& tensor) {
  if (tensor.name() == "random:step" || tensor.name() == plan::kLossScaleState ||
      tensor.name() == plan::kGoodStepsState) {
    return proto::StoredTensor::RUN_STATE;
  }
  switch (tensor.role()) {
    case proto::Tensor::PARAMETER:
      return proto::StoredTensor::PARAMETER;
    case proto::Tensor::BUFFER:
      return proto::StoredTensor::BUFFER;
    case proto::Tensor::OPTIMIZER_STATE:
      return proto::StoredTensor::OPTIMIZER_STATE;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::vector<StateTensor> StateOf(const plan::Plan& plan) {
  const auto& tensors = plan.message().tensors();
  const std::map<int, Counter> counters = FindCounters(plan);
  std::vector<StateTensor> state;
  std::map<std::string_view, size_t> buffers;
  for (int i = 0; i < tensors.size(); ++i) {
    const proto::Tensor& tensor = tensors[i];
    const std::optional<proto::StoredTensor::Role> role = StoredRole(tensor);
    if (!role || IsMeshState(plan, tensor, plan::kCountsSuffix) || IsScheduleStep(plan, tensor)) {
      continue;
    }
    if (tensor.role() == proto::Tensor::BUFFER) {
      if (const auto [first, added] = buffers.try_emplace(tensor.name(), state.size()); !added) {
        state[first->second].copies.push_back(i);
        continue;
      }
    }
    StateTensor& entry = state.emplace_back(StateTensor{.index = i});
    if (counters.contains(i)) entry.counter = counters.at(i);
    const Shape shape = runtime::SpecOf(plan, tensor).shape;
    entry.description.set_name(tensor.name());
    const std::vector<std::string> names = runtime::NamesOf(tensor);
    entry.description.mutable_aliases()->Assign(names.begin() + 1, names.end());
    entry.description.set_role(*role);
    entry.description.set_type(tensor.type());
    entry.description.mutable_shape()->Assign(shape.begin(), shape.end());
    entry.description.set_trained(tensor.trained());
  }
  return state;
}

bool IsScheduleStep(const plan::Plan& plan, const proto::Tensor& tensor) {
  return IsMeshState(plan, tensor, plan::kScheduleStepSuffix);
}

bool IsLearningRate(const proto::Tensor& tensor) {
  return tensor.role() == proto::Tensor::HYPERPARAMETER && tensor.name().ends_with(plan::kLrSuffix);
}

std::optional<double> LearningRateOf(const plan::Plan& plan) {
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (IsLearningRate(tensor)) return tensor.source().fill();
  }
  return std::nullopt;
}

int64_t BatchSizeOf(const plan::Plan& plan) {
  for (const proto::Tensor& tensor : plan.message().tensors()) {
    if (!runtime::IsInput(tensor)) continue;
    if (const Shape shape = runtime::SpecOf(plan, tensor).shape; !shape.empty()) return shape[0];
  }
  return 0;
}

std::string OptimizerOf(const plan::Plan& plan) {
  if (!plan.message().has_loss()) return "";
  return absl::AsciiStrToLower(
      proto::Optimizer::Kind_Name(plan.message().job().optimizer().kind()));
}

}  // namespace apcc::checkpoint
