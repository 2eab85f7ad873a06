// Brings a rank's shard of a tensor's starting values to its device.
#ifndef APCC_RUNTIME_LOAD_TASK_H_
#define APCC_RUNTIME_LOAD_TASK_H_

#include <memory>

#include "ir/layout/region.h"
#include "runtime/backend.h"
#include "runtime/initializer.h"
#include "runtime/task.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

// A task that fills its one dense output, on `backend`, with the `shard` of the tensor. It fails
// on a value that overflows.
std::unique_ptr<Task> MakeLoadTask(std::shared_ptr<const Initializer> initializer,
                                   TensorSpec tensor, Region shard, Backend& backend);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_LOAD_TASK_H_
