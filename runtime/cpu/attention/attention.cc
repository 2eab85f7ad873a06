#include "runtime/cpu/attention/attention.h"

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
#include "runtime/cpu/attention/block.h"
#include "runtime/cpu/attention/operands.h"
#include "runtime/cpu/attention/visibility.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/slices.h"
#include "runtime/cpu/staging.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

// Some of the batch dimensions. It numbers their indices as if the others did not exist.
class BatchPart {
 public:
  template <typename Predicate>
  BatchPart(absl::Span<const int64_t> shape, Predicate includes) {
    int64_t stride = 1;
    for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) {
      if (!includes(d)) continue;
      dimensions_.push_back({shape[d], stride});
      count_ *= shape[d];
    }
  }

  int64_t count() const { return count_; }

  // The batch that is at 0 in the other dimensions.
  int64_t Batch(int64_t number) const {
    int64_t batch = 0;
    for (const Dimension& dimension : dimensions_) {
      batch += number % dimension.size * dimension.stride;
      number /= dimension.size;
    }
    return batch;
  }

  int64_t Number(int64_t batch) const {
    int64_t number = 0;
    int64_t stride = 1;
    for (const Dimension& dimension : dimensions_) {
      number += batch / dimension.stride % dimension.size * stride;
      stride *= dimension.size;
    }
    return number;
  }

 private:
  struct Dimension {
    int64_t size = 0;
    int64_t stride = 0;
  };

  // The innermost first.
  std::vector<Dimension> dimensions_;
  int64_t count_ = 1;
};

bool VisibilityVaries(const AttentionOperands& operands, size_t d) {
  const auto inputs = operands.views.inputs.begin();
  return std::any_of(inputs + operands.first_mask(), inputs + operands.row_keys(),
                     [d](const plan::View& view) { return view.strides[d] != 0; });
}

bool IsSummed(const AttentionOperands& operands, size_t d) {
  return std::ranges::any_of(operands.views.outputs,
                             [d](const plan::View& view) { return view.strides[d] == 0; });
}

int ThreadsFor(const AttentionOperands& operands, int threads) {
  const int64_t scores =
      ElementCount(operands.batch_shape()) * operands.queries() * operands.keys();
  const int64_t depth = operands.key_size() + operands.value_size();
  return UsefulThreads(scores * (1 + depth / kMultipliesPerOperation), threads);
}

// Scratch holds what each block sees, once for all heads that share it, and then the threads' own.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(AttentionOperands operands, int threads)
      : operands_(std::move(operands)),
        surveyed_(operands_.batch_shape(),
                  [&](size_t d) { return VisibilityVaries(operands_, d); }),
        parallel_(operands_.batch_shape(), [&](size_t d) { return !IsSummed(operands_, d); }),
        summed_(operands_.batch_shape(), [&](size_t d) { return IsSummed(operands_, d); }),
        threads_(ThreadsFor(operands_, threads)),
        thread_bytes_(BlockScratchBytes(operands_)) {
    layout_.Add(surveyed_.count() * operands_.blocks() * int64_t{sizeof(Sight)});
    thread_scratch_ = layout_.Add(threads_ * thread_bytes_);
  }

  absl::Status PrepareClearing(int threads) {
    for (size_t output = 0; output < operands_.op.gradients.size(); ++output) {
      ABSL_ASSIGN_OR_RETURN(clearings_.emplace_back(),
                            PrepareZeros(operands_.views.outputs[output], threads));
    }
    return absl::OkStatus();
  }

  int64_t scratch_bytes() const override {
    int64_t bytes = layout_.bytes();
    for (const auto& clearing : clearings_) bytes = std::max(bytes, clearing->scratch_bytes());
    return bytes;
  }

  absl::Status Run(const KernelCall& call) const override {
    for (size_t i = 0; i < clearings_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(clearings_[i]->Run({{}, {call.outputs[i]}, call.scratch, call.pool}));
    }
    const int64_t batches = ElementCount(operands_.batch_shape());
    const int64_t blocks = operands_.blocks();
    if (batches == 0) return absl::OkStatus();

    auto* sights = reinterpret_cast<Sight*>(call.scratch);
    const auto scratch_of = [&](int thread) {
      return call.scratch + thread_scratch_ + thread * thread_bytes_;
    };
    call.pool->Deal(threads_, surveyed_.count() * blocks, [&](int thread, int64_t task) {
      sights[task] = Visibility(operands_, call, scratch_of(thread))
                         .Survey(surveyed_.Batch(task / blocks), operands_.RowsOf(task % blocks));
    });
    const auto attend = [&](int thread, int64_t batch, int64_t block) {
      const Sight sight = sights[surveyed_.Number(batch) * blocks + block];
      AttendBlock(operands_, call, {batch, operands_.RowsOf(block), sight}, scratch_of(thread));
    };
    if (operands_.op.gradients.empty()) {
      call.pool->Deal(threads_, batches * blocks, [&](int thread, int64_t task) {
        attend(thread, task / blocks, task % blocks);
      });
      return absl::OkStatus();
    }
    // All that adds to one element of a gradient is in one task, in a fixed order.
    call.pool->Deal(threads_, parallel_.count(), [&](int thread, int64_t task) {
      for (int64_t i = 0; i < summed_.count() * blocks; ++i) {
        attend(thread, parallel_.Batch(task) + summed_.Batch(i / blocks), i % blocks);
      }
    });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    const bool is_forward = operands_.op.gradients.empty();
    const int64_t batches = ElementCount(operands_.batch_shape());
    CpuWork work = BatchWork(operands_) * static_cast<double>(batches);
    for (const plan::View& view : operands_.views.inputs) {
      work[CpuUnit::kReadByte] += DistinctBytes(view);
    }
    for (const plan::View& view : operands_.views.outputs) {
      work[CpuUnit::kWrittenByte] += DistinctBytes(view);
    }
    const int64_t tasks = is_forward ? batches * operands_.blocks() : parallel_.count();
    work = work * (tasks == 0 ? 0 : MostTasks(tasks, threads_) / static_cast<double>(tasks));
    for (const auto& clearing : clearings_) work += clearing->work();
    return work;
  }

 private:
  AttentionOperands operands_;
  BatchPart surveyed_;
  BatchPart parallel_;
  BatchPart summed_;
  int threads_;
  int64_t thread_bytes_;
  ScratchLayout layout_;
  int64_t thread_scratch_ = 0;
  // One for each gradient.
  std::vector<std::unique_ptr<Kernel>> clearings_;
};

// Gemm takes no matrix whose rows overlap.
plan::View AsMatrices(const plan::View& view, ElementType type) {
  const size_t row = view.shape.size() - 2;
  const bool overlaps = view.shape[row] > 1 && view.strides[row] < view.shape.back();
  return view.type == type && !overlaps ? view : Packed(view, type, row);
}

plan::View AsBias(const plan::View& view, ElementType type) {
  return view.type == type ? view : Packed(view, type, view.shape.size());
}

// Along the first batch dimension that no gradient is summed over, if the copies would be large. A
// slice keeps a task for each thread.
std::optional<Slicing> SlicingOf(const Views& given, const AttentionOperands& operands,
                                 int threads) {
  const absl::Span<const int64_t> shape = operands.batch_shape();
  const int64_t tasks = BatchPart(shape, [&](size_t d) { return !IsSummed(operands, d); }).count();
  for (size_t d = 0; d < shape.size() && tasks > 0; ++d) {
    if (shape[d] == 1 || IsSummed(operands, d)) continue;
    const int64_t grain = PiecesPerTask(tasks / shape[d], threads);
    const int64_t length = SliceLength(given, operands.views, shape[d], grain, threads);
    if (length < shape[d]) return Slicing{d, length};
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PrepareAttention(const plan::Attention& attention,
                                                         const Views& views, int threads) {
  AttentionOperands operands{attention, views};
  if (attention.dropout > 0) {
    plan::View& row_keys = operands.views.inputs[operands.row_keys()];
    row_keys.shape.push_back(1);
    row_keys.strides.push_back(0);
  }
  const Views given = operands.views;
  const ElementType lane = LaneType(operands.type());
  const auto suit = [&](plan::View& view, int input) {
    const bool is_bias = input >= AttentionOperands::kFirstBias && input < operands.first_mask();
    if (IsFloat(view.type)) view = is_bias ? AsBias(view, lane) : AsMatrices(view, lane);
  };
  for (size_t i = 0; i < given.inputs.size(); ++i)
    suit(operands.views.inputs[i], static_cast<int>(i));
  for (size_t i = 0; i < given.outputs.size(); ++i) {
    suit(operands.views.outputs[i],
         attention.gradients.empty() ? AttentionOperands::kValues : attention.gradients[i]);
  }
  if (const std::optional<Slicing> slicing = SlicingOf(given, operands, threads)) {
    return PrepareInSlices(views, *slicing, [&](const Views& slice, bool /*is_first*/) {
      return PrepareAttention(attention, slice, threads);
    });
  }
  auto kernel = std::make_unique<AttentionKernel>(operands, threads);
  ABSL_RETURN_IF_ERROR(kernel->PrepareClearing(threads));
  return Stage(given, operands.views, std::move(kernel), threads);
}

}  // namespace apcc::cpu
