#include "runtime/cuda/window/generated_kernel.h"

#include <algorithm>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/cuda/matmul/tile_shape.h"
#include "runtime/cuda/window/window_headers.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace {

static_assert(kWindowThreads == kProductThreads);

std::string ShapeText(const WindowGeometry& geometry) {
  std::string axes = "NoAxis<Index>";
  int64_t pitch = 1;
  for (size_t d = geometry.axes.size(); d-- > 0; pitch *= geometry.stored[d]) {
    const WindowAxis& axis = geometry.axes[d];
    axes = absl::StrFormat("Axis<Index, %d, %d, %d, %d, %d, %d, %d, %s>", axis.image, axis.windows,
                           axis.size, axis.stride, axis.dilation, axis.pad, pitch, axes);
  }
  return absl::StrFormat(R"(struct Shape {
  using T = %s;
  using Index = %s;
  using Axes = %s;
  static constexpr Index kBatch = %d, kGroups = %d, kIn = %d, kOut = %d, kPlanePitch = %d;
};
)",
                         DeviceType(geometry.type), geometry.Fits32Bits() ? "u32" : "u64", axes,
                         geometry.batch, geometry.groups, geometry.in, geometry.out, pitch);
}

KernelSource Source(const std::string& name, std::string_view header, std::string_view shape,
                    std::string_view parameters, std::string_view call) {
  return {name,
          absl::StrFormat("#include \"runtime/cuda/window/%s\"\n%s"
                          "extern \"C\" __global__ void __launch_bounds__(%d) %s(%s) {\n  %s;\n}\n",
                          header, shape, kWindowThreads, name, parameters, call),
          kWindowHeaders, kWindowThreads};
}

KernelSource MainSource(const plan::Instruction& instruction, const WindowGeometry& geometry,
                        const WindowLaunch& launch) {
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    absl::StrAppend(&parameters, "const ", DeviceType(instruction.inputs[i].type), "* in", i, ", ");
    absl::StrAppend(&arguments, "in", i, ", ");
  }
  absl::StrAppend(&parameters, launch.shares > 1 ? "void" : DeviceType(instruction.outputs[0].type),
                  "* out");
  return Source(absl::AsciiStrToLower(proto::WindowKind_Name(geometry.kind)), launch.header,
                ShapeText(geometry), parameters,
                absl::StrCat(launch.function, "(", arguments, "out)"));
}

KernelSource AddSharesSource(ElementType type) {
  return Source("add_filter_shares", "split_sum.cuh", "",
                absl::StrFormat("const Wide<%1$s>* shares, %1$s* filter, i64 results, i64 count",
                                DeviceType(type)),
                "AddShares(shares, filter, results, count)");
}

class GeneratedKernel final : public Kernel {
 public:
  GeneratedKernel(const KernelRequest& request, const WindowGeometry& geometry,
                  const WindowLaunch& launch)
      : main_(request.device.jit().Add(MainSource(request.instruction, geometry, launch))),
        blocks_(launch.blocks),
        shares_(launch.shares),
        results_(geometry.result_elements()) {
    if (shares_ == 1) return;
    add_shares_ = &request.device.jit().Add(AddSharesSource(geometry.type));
    scratch_bytes_ = shares_ * results_ * std::max<int64_t>(ByteWidth(geometry.type), 4);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  absl::Status Enqueue(const KernelCall& call) const override {
    if (call.inputs.size() == 1) {
      return main_.Launch(blocks_, call.stream, call.inputs[0], call.outputs[0]);
    }
    ABSL_RETURN_IF_ERROR(main_.Launch(blocks_, call.stream, call.inputs[0], call.inputs[1],
                                      shares_ > 1 ? call.scratch : call.outputs[0]));
    if (shares_ == 1) return absl::OkStatus();
    return add_shares_->Launch(DivideUp(results_, kWindowThreads), call.stream, call.scratch,
                               call.outputs[0], results_, shares_);
  }

 private:
  const Function& main_;
  const Function* add_shares_ = nullptr;
  int64_t blocks_;
  int64_t shares_;
  int64_t results_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> GenerateWindowKernel(const KernelRequest& request,
                                             const WindowGeometry& geometry,
                                             const WindowLaunch& launch) {
  return std::make_unique<GeneratedKernel>(request, geometry, launch);
}

}  // namespace apcc::cuda
