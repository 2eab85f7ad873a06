#include "runtime/cuda/attention/attention.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "runtime/cuda/attention/cudnn_attention.h"
#include "runtime/cuda/attention/cudnn_layout.h"
#include "runtime/cuda/attention/launches.h"
#include "runtime/cuda/attention/operands.h"

namespace apcc::cuda {
namespace {

class GeneratedAttention final : public Kernel {
 public:
  GeneratedAttention(attention::Launches launches, Jit& jit)
      : scratch_bytes_(launches.scratch_bytes) {
    for (attention::Launch& launch : launches.in_order) {
      steps_.push_back(
          {&jit.Add(std::move(launch.source)), launch.blocks, std::move(launch.arguments)});
    }
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  absl::Status Enqueue(const KernelCall& call) const override {
    const auto address_of = [&](const attention::Operand& operand) {
      return operand.Address(call);
    };
    for (const Step& step : steps_) {
      ABSL_RETURN_IF_ERROR(
          step.function->LaunchWithValuesOf(step.blocks, call.stream, step.arguments, address_of));
    }
    return absl::OkStatus();
  }

 private:
  struct Step {
    const Function* function;
    int64_t blocks;
    std::vector<attention::Operand> arguments;
  };

  int64_t scratch_bytes_;
  std::vector<Step> steps_;
};

}  // namespace

KernelOr PrepareAttention(const KernelRequest& request) {
  const attention::Operands operands(request.instruction, request.input_alignments,
                                     request.output_alignments);
  if (std::optional<attention::HeadLayout> layout =
          attention::FindHeadLayout(operands, request.device.properties().compute_capability)) {
    KernelOr kernel = attention::PrepareWithCudnn(operands, *std::move(layout), request.device);
    if (!kernel.ok() || *kernel != nullptr) return kernel;
  }
  ABSL_ASSIGN_OR_RETURN(attention::Launches launches,
                        attention::PlanLaunches(operands, request.device.properties()));
  return std::make_unique<GeneratedAttention>(std::move(launches), request.device.jit());
}

}  // namespace apcc::cuda
