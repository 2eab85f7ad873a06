// Where a plan puts the tensors that the model itself names.
#ifndef APCC_COMPILER_EXPORT_PLACED_TENSORS_H_
#define APCC_COMPILER_EXPORT_PLACED_TENSORS_H_

#include <optional>
#include <string>
#include <vector>

#include "ir/plan/plan.h"

namespace apcc::exporting {

struct PlacedTensor {
  const proto::Tensor* message = nullptr;
  // As the model's ops take it. With micro-batches, of one of them.
  Sharding working;
  // Between steps, if ZeRO splits it further.
  std::optional<Sharding> stored;
};

// Inputs, parameters, buffers and outputs, once for each mesh that holds them. They point into
// `plan`.
std::vector<PlacedTensor> PlacedTensors(const plan::Plan& plan);

// The named values, other than inputs, parameters and buffers, whose layouts the job fixes.
std::vector<const proto::ValueLayout*> AnnotatedValues(const plan::Plan& plan);

// Whether the plan's meshes are the stages along an axis of the job's one mesh, in their order.
bool HasPipelineAxis(const plan::Plan& plan);
// May be fewer than the job asks for.
int MicrobatchCount(const plan::Plan& plan);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_PLACED_TENSORS_H_
