#include "compiler/check/plan_run.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/status/status_macros.h"
#include "compiler/check/referee.h"
#include "ir/plan/training_names.h"
#include "runtime/step_statistics.h"

namespace apcc {

absl::StatusOr<PlanRun> PlanRun::Create(const plan::Plan& plan,
                                        const runtime::SessionOptions& options) {
  ABSL_ASSIGN_OR_RETURN(runtime::Session session, runtime::Session::Create(plan, options));
  return PlanRun(plan, std::move(session));
}

absl::StatusOr<NamedTensors> PlanRun::Read(std::initializer_list<proto::Tensor::Role> roles) const {
  NamedTensors tensors;
  for (int i = 0; i < plan_.message().tensors_size(); ++i) {
    const proto::Tensor& described = plan_.message().tensors(i);
    if (std::ranges::count(roles, described.role()) == 0) continue;
    ABSL_ASSIGN_OR_RETURN(const runtime::Tensor tensor, session_.ReadTensorAt(i));
    tensors.emplace(described.name(),
                    HostTensor::FromBytes(tensor.type, tensor.shape, tensor.bytes));
  }
  return tensors;
}

absl::Status PlanRun::Load(const NamedTensors& state) {
  for (int i = 0; i < plan_.message().tensors_size(); ++i) {
    const proto::Tensor& described = plan_.message().tensors(i);
    const auto found = state.find(described.name());
    if (found == state.end() || described.role() == proto::Tensor::OUTPUT) continue;
    HostTensor tensor = found->second;
    // The plan may hold a frozen weight in fewer bits than the model.
    if (IsFloat(tensor.type)) tensor.type = described.type();
    ABSL_RETURN_IF_ERROR(session_.WriteTensorAt(i, {tensor.type, tensor.shape, tensor.ToBytes()}));
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedTensors> PlanRun::Step(const NamedTensors& inputs) {
  if (!runtime::StatisticsOf(plan_).skipped.has_value()) return StepOnce(inputs);
  ABSL_ASSIGN_OR_RETURN(NamedTensors before,
                        Read({proto::Tensor::BUFFER, proto::Tensor::OPTIMIZER_STATE}));
  before.erase(std::string(plan::kLossScaleState));
  while (true) {
    ABSL_ASSIGN_OR_RETURN(NamedTensors outputs, StepOnce(inputs));
    ABSL_ASSIGN_OR_RETURN(const auto statistics, runtime::ReadStatistics(plan_, session_));
    if (statistics.skipped != true) return outputs;
    if (statistics.loss_scale <= runtime::kLeastLossScale) {
      return absl::AbortedError("the plan's gradients are not finite at any loss scale");
    }
    ABSL_RETURN_IF_ERROR(Load(before));
  }
}

absl::StatusOr<NamedTensors> PlanRun::StepOnce(const NamedTensors& inputs) {
  std::map<std::string, std::string> bytes;
  runtime::TensorViews views;
  for (const auto& [name, tensor] : inputs) {
    views[name] = {tensor.type, tensor.shape, bytes[name] = tensor.ToBytes()};
  }
  ABSL_RETURN_IF_ERROR(session_.Step(views));
  return Read({proto::Tensor::OUTPUT});
}

double EpsilonOf(const plan::Plan& plan) {
  double epsilon = Epsilon(proto::F64);
  for (const proto::Stage& stage : plan.message().stages()) {
    for (const proto::Buffer& buffer : stage.buffers()) {
      epsilon = std::max(epsilon, Epsilon(buffer.type()));
    }
  }
  // A kernel may round to 16 bits a value that it never stores.
  for (const proto::Expression& expression : plan.message().expressions()) {
    for (const proto::Expression::Node& node : expression.nodes()) {
      const double own = Epsilon(node.type());
      if (own > Epsilon(proto::F32)) epsilon = std::max(epsilon, own);
    }
  }
  return epsilon;
}

}  // namespace apcc
