#include "runtime/cpu/slices.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "runtime/cpu/scratch.h"

namespace apcc::cpu {
namespace {

constexpr double kCopiedBytesPerThread = 4 << 20;

// Scratch holds the addresses of a slice's views, and then the scratch of its kernel.
class SlicedKernel final : public Kernel {
 public:
  // Consecutive slices of one length.
  struct Part {
    int64_t slices = 0;
    std::unique_ptr<Kernel> kernel;
  };

  // `steps` are the bytes from each view's slice to its next.
  SlicedKernel(std::vector<Part> parts, std::vector<int64_t> steps)
      : parts_(std::move(parts)), steps_(std::move(steps)) {
    addresses_.Add(std::ssize(steps_) * int64_t{sizeof(std::byte*)});
  }

  int64_t scratch_bytes() const override {
    int64_t most = 0;
    for (const Part& part : parts_) most = std::max(most, part.kernel->scratch_bytes());
    return addresses_.bytes() + most;
  }

  absl::Status Run(const KernelCall& call) const override {
    const size_t count = call.inputs.size();
    const auto inputs = absl::MakeSpan(reinterpret_cast<const std::byte**>(call.scratch), count);
    const auto outputs =
        absl::MakeSpan(reinterpret_cast<std::byte**>(call.scratch) + count, call.outputs.size());
    int64_t slice = 0;
    for (const Part& part : parts_) {
      for (const int64_t end = slice + part.slices; slice < end; ++slice) {
        for (size_t i = 0; i < count; ++i) inputs[i] = call.inputs[i] + slice * steps_[i];
        for (size_t i = 0; i < outputs.size(); ++i) {
          outputs[i] = call.outputs[i] + slice * steps_[count + i];
        }
        ABSL_RETURN_IF_ERROR(
            part.kernel->Run({inputs, outputs, call.scratch + addresses_.bytes(), call.pool}));
      }
    }
    return absl::OkStatus();
  }

  CpuWork work() const override {
    CpuWork work;
    for (const Part& part : parts_) work += part.kernel->work() * static_cast<double>(part.slices);
    return work;
  }

 private:
  std::vector<Part> parts_;
  std::vector<int64_t> steps_;
  ScratchLayout addresses_;
};

double CopiedBytes(const std::vector<plan::View>& given, const std::vector<plan::View>& wanted) {
  double bytes = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != wanted[i]) bytes += DistinctBytes(wanted[i]);
  }
  return bytes;
}

}  // namespace

int64_t SliceLength(const Views& given, const Views& wanted, int64_t size, int64_t grain,
                    int threads) {
  const double bytes =
      CopiedBytes(given.inputs, wanted.inputs) + CopiedBytes(given.outputs, wanted.outputs);
  const double share = kCopiedBytesPerThread * threads / std::max(bytes, 1.0);
  if (share >= 1) return size;
  return std::max(static_cast<int64_t>(share * static_cast<double>(size)) / grain * grain, grain);
}

absl::StatusOr<std::unique_ptr<Kernel>> PrepareInSlices(const Views& views, const Slicing& slicing,
                                                        SlicePreparer prepare) {
  Views slice = views;
  std::vector<plan::View*> cut;
  std::vector<int64_t> steps;
  for (std::vector<plan::View>* side : {&slice.inputs, &slice.outputs}) {
    for (plan::View& view : *side) {
      const bool is_cut = slicing.whole != steps.size();
      if (is_cut) cut.push_back(&view);
      steps.push_back(
          is_cut ? slicing.length * view.strides[slicing.dimension] * ByteWidth(view.type) : 0);
    }
  }
  const int64_t size = views.inputs[0].shape[slicing.dimension];
  const int64_t rest = size % slicing.length;
  const std::array<std::pair<int64_t, int64_t>, 3> slices_and_lengths = {
      {{1, slicing.length}, {size / slicing.length - 1, slicing.length}, {rest > 0 ? 1 : 0, rest}}};
  std::vector<SlicedKernel::Part> parts;
  for (const auto& [slices, length] : slices_and_lengths) {
    if (slices == 0) continue;
    for (plan::View* view : cut) view->shape[slicing.dimension] = length;
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, prepare(slice, parts.empty()));
    parts.push_back({slices, std::move(kernel)});
  }
  return std::make_unique<SlicedKernel>(std::move(parts), std::move(steps));
}

}  // namespace apcc::cpu
