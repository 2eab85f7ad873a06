#include "api/custom_kernels.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/dl_tensors.h"

namespace apcc::api {
namespace {

class KernelTask final : public runtime::Task {
 public:
  // The instruction outlasts its task.
  KernelTask(Kernel kernel, const plan::Instruction& instruction, int64_t rank, DLDevice device)
      : kernel_(std::move(kernel)), rank_(rank) {
    auto describe = [&](const plan::View& view) {
      return DLTensor{nullptr,
                      device,
                      static_cast<int32_t>(view.shape.size()),
                      ToDataType(view.type),
                      const_cast<int64_t*>(view.shape.data()),
                      const_cast<int64_t*>(view.strides.data()),
                      0};
    };
    for (const plan::View& view : instruction.inputs) inputs_.push_back(describe(view));
    output_ = describe(instruction.outputs[0]);
  }

  absl::Status Issue(const runtime::Operands& operands, runtime::StreamHandle stream) override {
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs_[i].data = const_cast<std::byte*>(operands.inputs[i]);
    output_.data = operands.outputs[0];
    // On a rank's thread, an exception would end the process.
    try {
      return kernel_({inputs_, output_, stream, rank_});
    } catch (const std::exception& error) {
      return absl::UnknownError(absl::StrCat("its kernel threw: ", error.what()));
    }
  }

 private:
  Kernel kernel_;
  int64_t rank_;
  std::vector<DLTensor> inputs_;
  DLTensor output_;
};

}  // namespace

runtime::CustomPreparer PreparerOf(const SessionOptions& options, int64_t world_size) {
  return [kernels = options.kernels, cuda = options.cuda, world_size](
             const plan::Instruction& instruction, int64_t rank) -> std::unique_ptr<runtime::Task> {
    const auto found = kernels.find(std::get<plan::Custom>(instruction.operation).name);
    if (found == kernels.end() || !found->second) return nullptr;
    DLDevice device{kDLCPU, 0};
    if (cuda) {
      const bool is_given = cuda->communicator != nullptr || world_size == 1;
      device = {kDLCUDA, is_given ? cuda->device : static_cast<int32_t>(rank)};
    }
    return std::make_unique<KernelTask>(found->second, instruction, rank, device);
  };
}

}  // namespace apcc::api
