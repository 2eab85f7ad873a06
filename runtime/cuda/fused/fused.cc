#include "runtime/cuda/fused/fused.h"

#include <utility>

#include "runtime/cuda/fused/source.h"
#include "runtime/cuda/fused/steps.h"

namespace apcc::cuda {
namespace {

using fused::Place;

const std::byte* AddressOf(const Place& place, const KernelCall& call) {
  if (place.kind == Place::Kind::kScratch) return call.scratch + place.index;
  return place.kind == Place::Kind::kInput ? call.inputs[place.index] : call.outputs[place.index];
}

class FusedKernel final : public Kernel {
 public:
  FusedKernel(const fused::Steps& steps, Jit& jit) : scratch_bytes_(steps.scratch_bytes) {
    for (const fused::Step& step : steps.steps) {
      fused::StepSource source = fused::WriteSource(step);
      launches_.push_back({&jit.Add(std::move(source.kernel)), step.schedule.blocks(),
                           std::move(source.parameters)});
    }
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  absl::Status Enqueue(const KernelCall& call) const override {
    const auto address_of = [&](const Place& place) { return AddressOf(place, call); };
    for (const Launch& launch : launches_) {
      ABSL_RETURN_IF_ERROR(launch.function->LaunchWithValuesOf(launch.blocks, call.stream,
                                                               launch.parameters, address_of));
    }
    return absl::OkStatus();
  }

 private:
  struct Launch {
    const Function* function = nullptr;
    int64_t blocks = 0;
    std::vector<Place> parameters;
  };

  int64_t scratch_bytes_;
  std::vector<Launch> launches_;
};

}  // namespace

KernelOr PrepareFused(const KernelRequest& request) {
  return PrepareFused(request, {.multiprocessors = request.device.properties().multiprocessors});
}

KernelOr PrepareFused(const KernelRequest& request, const fused::Limits& limits) {
  fused::Problem problem =
      fused::Problem::For(request.instruction, request.input_alignments, request.output_alignments);
  return std::make_unique<FusedKernel>(fused::Steps::For(std::move(problem), limits),
                                       request.device.jit());
}

}  // namespace apcc::cuda
