#include "runtime/cpu/staging.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/fused/fused_kernel.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/scratch.h"

namespace apcc::cpu {
namespace {

using Node = plan::Expression::Node;

// Stores the last of `nodes`.
plan::Fused FusedOf(const std::vector<Node>& nodes, std::optional<proto::Reduction> accumulate) {
  const plan::Expression::Store store{static_cast<int>(nodes.size()) - 1, accumulate};
  return {std::make_shared<plan::Expression>(plan::Expression{nodes, {store}})};
}

absl::StatusOr<std::unique_ptr<Kernel>> PrepareCopy(plan::View from, plan::View to, bool is_input,
                                                    int threads) {
  std::optional<proto::Reduction> accumulate;
  for (size_t d = 0; d < to.shape.size(); ++d) {
    if (to.strides[d] != 0) continue;
    if (from.strides[d] != 0) {
      if (to.shape[d] != 1) accumulate = proto::SUM;
    } else if (to.shape[d] > 0 || !is_input) {
      from.shape[d] = to.shape[d] = 1;
    }
  }
  std::vector<Node> nodes = {{.type = from.type}};
  // A sum is converted once it is complete.
  if (!accumulate.has_value()) {
    nodes.push_back({.kind = Node::Kind::kFunction,
                     .type = to.type,
                     .arguments = {0},
                     .function = proto::CONVERT});
  }
  return PrepareFused(FusedOf(nodes, accumulate), {from}, {to}, threads);
}

// Scratch holds the addresses that the kernel is called with, the copies, and then the scratch of
// whichever kernel is running.
class StagedKernel final : public Kernel {
 public:
  StagedKernel(std::unique_ptr<Kernel> kernel, size_t views)
      : kernel_(std::move(kernel)), own_bytes_(kernel_->scratch_bytes()) {
    layout_.Add(static_cast<int64_t>(views * sizeof(std::byte*)));
  }

  absl::Status AddCopies(const std::vector<plan::View>& given,
                         const std::vector<plan::View>& wanted, bool are_inputs, int threads) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == wanted[i]) continue;
      ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> copy,
                            are_inputs ? PrepareCopy(given[i], wanted[i], are_inputs, threads)
                                       : PrepareCopy(wanted[i], given[i], are_inputs, threads));
      own_bytes_ = std::max(own_bytes_, copy->scratch_bytes());
      int64_t bytes = ByteWidth(wanted[i].type);
      for (size_t d = 0; d < wanted[i].shape.size(); ++d) {
        if (wanted[i].strides[d] != 0) bytes *= wanted[i].shape[d];
      }
      (are_inputs ? before_ : after_).push_back({i, layout_.Add(bytes), std::move(copy)});
    }
    return absl::OkStatus();
  }

  int64_t scratch_bytes() const override { return layout_.bytes() + own_bytes_; }

  absl::Status Run(const KernelCall& call) const override {
    auto** inputs = reinterpret_cast<const std::byte**>(call.scratch);
    auto** outputs = reinterpret_cast<std::byte**>(call.scratch) + call.inputs.size();
    std::byte* scratch = call.scratch + layout_.bytes();
    std::ranges::copy(call.inputs, inputs);
    std::ranges::copy(call.outputs, outputs);
    for (const Copy& copy : before_) {
      std::byte* staged = call.scratch + copy.offset;
      ABSL_RETURN_IF_ERROR(
          copy.kernel->Run({{call.inputs[copy.view]}, {staged}, scratch, call.pool}));
      inputs[copy.view] = staged;
    }
    for (const Copy& copy : after_) outputs[copy.view] = call.scratch + copy.offset;
    ABSL_RETURN_IF_ERROR(kernel_->Run(
        {{inputs, call.inputs.size()}, {outputs, call.outputs.size()}, scratch, call.pool}));
    for (const Copy& copy : after_) {
      ABSL_RETURN_IF_ERROR(
          copy.kernel->Run({{outputs[copy.view]}, {call.outputs[copy.view]}, scratch, call.pool}));
    }
    return absl::OkStatus();
  }

  CpuWork work() const override {
    CpuWork work = kernel_->work();
    for (const Copy& copy : before_) work += copy.kernel->work();
    for (const Copy& copy : after_) work += copy.kernel->work();
    return work;
  }

 private:
  struct Copy {
    size_t view = 0;
    int64_t offset = 0;
    std::unique_ptr<Kernel> kernel;
  };

  std::unique_ptr<Kernel> kernel_;
  int64_t own_bytes_;
  ScratchLayout layout_;
  std::vector<Copy> before_;
  std::vector<Copy> after_;
};

class InputlessKernel final : public Kernel {
 public:
  explicit InputlessKernel(std::unique_ptr<Kernel> kernel) : kernel_(std::move(kernel)) {}

  int64_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

  absl::Status Run(const KernelCall& call) const override {
    return kernel_->Run({{}, call.outputs, call.scratch, call.pool});
  }

  CpuWork work() const override { return kernel_->work(); }

 private:
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

plan::View Packed(const plan::View& view, ElementType type, size_t repeatable) {
  plan::View packed = view;
  packed.type = type;
  int64_t stride = 1;
  for (size_t d = view.shape.size(); d-- > 0;) {
    if (d < repeatable && view.strides[d] == 0) continue;
    packed.strides[d] = stride;
    stride *= std::max<int64_t>(view.shape[d], 1);
  }
  return packed;
}

absl::StatusOr<std::unique_ptr<Kernel>> Stage(const Views& given, const Views& wanted,
                                              std::unique_ptr<Kernel> kernel, int threads) {
  if (given.inputs == wanted.inputs && given.outputs == wanted.outputs) return kernel;
  auto staged =
      std::make_unique<StagedKernel>(std::move(kernel), given.inputs.size() + given.outputs.size());
  ABSL_RETURN_IF_ERROR(
      staged->AddCopies(given.inputs, wanted.inputs, /*are_inputs=*/true, threads));
  ABSL_RETURN_IF_ERROR(
      staged->AddCopies(given.outputs, wanted.outputs, /*are_inputs=*/false, threads));
  return staged;
}

absl::StatusOr<std::unique_ptr<Kernel>> PrepareZeros(plan::View output, int threads) {
  for (size_t d = 0; d < output.shape.size(); ++d) {
    if (output.strides[d] == 0) output.shape[d] = 1;
  }
  const Node zero{.kind = Node::Kind::kConstant, .type = output.type};
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel,
                        PrepareFused(FusedOf({zero}, std::nullopt), {}, {output}, threads));
  return std::make_unique<InputlessKernel>(std::move(kernel));
}

}  // namespace apcc::cpu
