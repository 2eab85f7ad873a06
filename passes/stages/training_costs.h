// Constants of the estimates that are made before a training step exists.
#ifndef APCC_PASSES_STAGES_TRAINING_COSTS_H_
#define APCC_PASSES_STAGES_TRAINING_COSTS_H_

#include "proto/job.pb.h"

namespace apcc::stages {

// The backward kernel has five products for the forward kernel's two.
inline constexpr double kAttentionBackward = 2.5;

// The tensors of a parameter's size that the optimizer keeps.
inline int OptimizerSlots(proto::Optimizer::Kind kind) {
  if (kind == proto::Optimizer::SGD || kind == proto::Optimizer::NONE) return 0;
  return kind == proto::Optimizer::MOMENTUM ? 1 : 2;
}

}  // namespace apcc::stages

#endif  // APCC_PASSES_STAGES_TRAINING_COSTS_H_
