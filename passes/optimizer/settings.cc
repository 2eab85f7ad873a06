#include "passes/optimizer/settings.h"

namespace apcc {

proto::Optimizer WithDefaults(const proto::Optimizer& given) {
  proto::Optimizer settings;
  settings.set_lr(1e-3);
  settings.set_weight_decay(given.kind() == proto::Optimizer::ADAMW ? 0.01 : 0);
  settings.set_momentum(0.9);
  settings.set_beta1(0.9);
  settings.set_beta2(0.999);
  settings.set_epsilon(1e-8);
  settings.mutable_loss_scaling()->set_initial(65536);
  settings.mutable_loss_scaling()->set_growth_interval(2000);
  settings.MergeFrom(given);
  return settings;
}

bool IsAdam(const proto::Optimizer& settings) {
  return settings.kind() == proto::Optimizer::ADAM || settings.kind() == proto::Optimizer::ADAMW;
}

std::optional<double> OwnSetting(StateOp parameter, llvm::StringRef name) {
  const auto number = parameter->getAttrOfType<mlir::FloatAttr>(name);
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

}  // namespace apcc
