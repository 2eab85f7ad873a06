// A plan's state, in the terms of a checkpoint.
#ifndef APCC_RUNTIME_CHECKPOINT_PLAN_STATE_H_
#define APCC_RUNTIME_CHECKPOINT_PLAN_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/plan/plan.h"
#include "proto/checkpoint.pb.h"

namespace apcc::checkpoint {

// An element of an entry of Plan.tensors.
struct Counter {
  int tensor = 0;
  int64_t element = 0;

  auto operator<=>(const Counter&) const = default;
};

struct StateTensor {
  // In Plan.tensors.
  int index = 0;
  // Without pieces and without a count.
  proto::StoredTensor description;
  // What counts this parameter's updates. A count is stored with its parameter, so that it loads on
  // any mesh, and the counters are no StateTensors themselves.
  std::optional<Counter> counter;
  // In Plan.tensors: those of other meshes, if it is a buffer that nothing assigns.
  std::vector<int> copies;
};

// All that a step may change and the next one needs, and the frozen weights.
std::vector<StateTensor> StateOf(const plan::Plan& plan);
// Whether the tensor is a mesh's copy of the step's number, which is stored only in the index.
bool IsScheduleStep(const plan::Plan& plan, const proto::Tensor& tensor);

// Each mesh has a copy, which a schedule does not change.
bool IsLearningRate(const proto::Tensor& tensor);
// As compiled. None for a plan that updates nothing.
std::optional<double> LearningRateOf(const plan::Plan& plan);
// The rows of the first input that has any, or else 0.
int64_t BatchSizeOf(const plan::Plan& plan);
// As --optimizer names it. Empty for inference.
std::string OptimizerOf(const plan::Plan& plan);

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_PLAN_STATE_H_
