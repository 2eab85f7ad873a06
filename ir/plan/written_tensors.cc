#include "ir/plan/written_tensors.h"

namespace apcc::plan {

const proto::Tensor* FindWrittenTensor(const proto::Plan& plan,
                                       absl::FunctionRef<bool(const proto::Tensor&)> is_wanted) {
  for (const proto::Stage& stage : plan.stages()) {
    for (const proto::Section& section : stage.sections()) {
      for (const proto::Instruction& instruction : section.instructions()) {
        for (const proto::View& view : instruction.outputs()) {
          const proto::Buffer& buffer = stage.buffers(view.buffer());
          if (!buffer.has_tensor()) continue;
          const proto::Tensor& tensor = plan.tensors(buffer.tensor());
          if (is_wanted(tensor)) return &tensor;
        }
      }
    }
  }
  return nullptr;
}

}  // namespace apcc::plan
