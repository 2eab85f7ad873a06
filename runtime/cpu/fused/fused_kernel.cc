#include "runtime/cpu/fused/fused_kernel.h"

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
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/cache_line.h"
#include "runtime/cpu/fused/dataflow.h"
#include "runtime/cpu/fused/interpreter.h"
#include "runtime/cpu/fused/program.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/fused/work.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

using Node = plan::Expression::Node;

// The view without the dimensions that it reduces.
plan::View Reduced(plan::View view) {
  for (size_t d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] == 0) view.shape[d] = 1;
  }
  return view;
}

// One thread's dense totals for an accumulated output.
plan::View TotalsView(const plan::View& output) {
  plan::View totals{.type = AccumulatorType(output.type),
                    .shape = output.shape,
                    .strides = DenseStrides(Reduced(output).shape)};
  for (size_t d = 0; d < totals.shape.size(); ++d) {
    if (output.strides[d] == 0) totals.strides[d] = 0;
  }
  return totals;
}

// Scratch holds a part for each thread, with its interpreter's memory and then its totals. After
// the parts come the addresses of a combination's inputs, and that kernel's own scratch.
class FusedKernel final : public Kernel {
 public:
  FusedKernel(Space space, TileProgram program, const CpuWork& traffic, int threads)
      : space_(std::move(space)),
        program_(std::move(program)),
        traffic_(traffic),
        threads_(threads),
        part_bytes_(Interpreter::ScratchBytes(space_, program_)) {}

  absl::Status AddAccumulation(size_t index, const plan::View& output, proto::Reduction reduction) {
    Accumulation accumulation{.output = index,
                              .offset = part_bytes_,
                              .count = ElementCount(Reduced(output).shape),
                              .empty = EmptyReduction(reduction, output.type)};
    const std::vector<plan::View> totals(threads_, TotalsView(Reduced(output)));
    ABSL_ASSIGN_OR_RETURN(accumulation.combination,
                          PrepareCombination(reduction, totals, Reduced(output), threads_));
    part_bytes_ += RoundUpToCacheLine(accumulation.count * int64_t{sizeof(uint64_t)});
    combination_bytes_ = std::max(combination_bytes_, accumulation.combination->scratch_bytes());
    accumulations_.push_back(std::move(accumulation));
    return absl::OkStatus();
  }

  int64_t scratch_bytes() const override { return CombinationOffset() + combination_bytes_; }

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(threads_, [&](int thread) { RunThread(call, thread); });
    for (const Accumulation& accumulation : accumulations_) {
      ABSL_RETURN_IF_ERROR(Combine(accumulation, call));
    }
    return absl::OkStatus();
  }

  CpuWork work() const override {
    CpuWork work = ArithmeticOf(program_, space_);
    work += traffic_;
    work = work * (1.0 / threads_);
    for (const Accumulation& accumulation : accumulations_)
      work += accumulation.combination->work();
    return work;
  }

 private:
  struct Accumulation {
    size_t output = 0;
    // Of the totals, in a thread's part.
    int64_t offset = 0;
    int64_t count = 0;
    uint64_t empty = 0;
    std::unique_ptr<Kernel> combination;
  };

  int64_t CombinationOffset() const {
    return threads_ * part_bytes_ + RoundUpToCacheLine(threads_ * int64_t{sizeof(std::byte*)});
  }

  void RunThread(const KernelCall& call, int thread) const {
    std::byte* part = call.scratch + thread * part_bytes_;
    Interpreter interpreter(space_, program_, part);
    size_t view = 0;
    for (const std::byte* input : call.inputs) {
      interpreter.SetView(view++, const_cast<std::byte*>(input));
    }
    for (std::byte* output : call.outputs) interpreter.SetView(view++, output);
    for (const Accumulation& accumulation : accumulations_) {
      std::byte* totals = part + accumulation.offset;
      std::fill_n(reinterpret_cast<uint64_t*>(totals), accumulation.count, accumulation.empty);
      interpreter.SetView(call.inputs.size() + accumulation.output, totals);
    }
    interpreter.Run(thread, threads_);
  }

  absl::Status Combine(const Accumulation& accumulation, const KernelCall& call) const {
    const auto totals = absl::MakeSpan(
        reinterpret_cast<const std::byte**>(call.scratch + threads_ * part_bytes_), threads_);
    for (int thread = 0; thread < threads_; ++thread) {
      totals[thread] = call.scratch + thread * part_bytes_ + accumulation.offset;
    }
    return accumulation.combination->Run({.inputs = totals,
                                          .outputs = call.outputs.subspan(accumulation.output, 1),
                                          .scratch = call.scratch + CombinationOffset(),
                                          .pool = call.pool});
  }

  Space space_;
  TileProgram program_;
  CpuWork traffic_;
  int threads_;
  int64_t part_bytes_;
  int64_t combination_bytes_ = 0;
  std::vector<Accumulation> accumulations_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PrepareFused(const plan::Fused& fused,
                                                     absl::Span<const plan::View> inputs,
                                                     absl::Span<const plan::View> outputs,
                                                     int threads) {
  const plan::Expression& expression = *fused.expression;
  if (outputs.empty()) return absl::InvalidArgumentError("a fused kernel has no output");
  const int64_t points = ElementCount(outputs[0].shape);
  int64_t most_threads =
      UsefulThreads(points * static_cast<int64_t>(expression.nodes.size()), threads);

  std::vector<plan::View> views(inputs.begin(), inputs.end());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool accumulated = expression.stores[i].accumulate.has_value();
    views.push_back(accumulated ? TotalsView(outputs[i]) : outputs[i]);
    // Each thread costs a set of totals, which must not outweigh its share of the points.
    const int64_t totals = accumulated ? ElementCount(Reduced(outputs[i]).shape) : 0;
    if (totals > 0) most_threads = std::min(most_threads, points / (2 * totals));
  }

  Space space = Space::For(fused, views);
  ABSL_ASSIGN_OR_RETURN(TileProgram program, TileProgram::For(expression, views, space));
  most_threads = std::max<int64_t>(std::min(most_threads, Interpreter::MostThreads(space)), 1);
  auto kernel =
      std::make_unique<FusedKernel>(std::move(space), std::move(program),
                                    TrafficOf(inputs, outputs), static_cast<int>(most_threads));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const std::optional<proto::Reduction> reduction = expression.stores[i].accumulate) {
      ABSL_RETURN_IF_ERROR(kernel->AddAccumulation(i, outputs[i], *reduction));
    }
  }
  return kernel;
}

absl::StatusOr<std::unique_ptr<Kernel>> PrepareCombination(proto::Reduction reduction,
                                                           absl::Span<const plan::View> parts,
                                                           const plan::View& output, int threads,
                                                           bool relu) {
  const ElementType type = parts[0].type;
  auto expression = std::make_shared<plan::Expression>();
  const auto add = [&](Node node) {
    expression->nodes.push_back(std::move(node));
    return static_cast<int>(expression->nodes.size()) - 1;
  };
  int combined = add({.type = type, .input = 0});
  for (int part = 1; part < parts.size(); ++part) {
    combined = add({.kind = Node::Kind::kFunction,
                    .type = type,
                    .arguments = {combined, add({.type = type, .input = part})},
                    .function = reduction == proto::SUM ? proto::ADD : proto::MAXIMUM});
  }
  if (relu) {
    combined = add({.kind = Node::Kind::kFunction,
                    .type = type,
                    .arguments = {combined, add({.kind = Node::Kind::kConstant, .type = type})},
                    .function = proto::MAXIMUM});
  }
  expression->stores.push_back({.node = add({.kind = Node::Kind::kFunction,
                                             .type = output.type,
                                             .arguments = {combined},
                                             .function = proto::CONVERT})});
  return PrepareFused({.expression = expression}, parts, {output}, threads);
}

}  // namespace apcc::cpu
