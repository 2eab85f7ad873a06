#include "runtime/cpu/matmul.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/fused/fused_kernel.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {
namespace {

// Products are cut at multiples of this, so that threads seldom share a cache line.
constexpr int64_t kGrain = 16;
// Beyond these, adding up the partial products costs more than cutting the depth gains.
constexpr int64_t kMinLayerDepth = 256;
constexpr int kMaxLayers = 8;

// The tasks that threads share: one for each batch, piece and layer.
struct Tasks {
  int threads = 1;
  int64_t batches = 0;
  // Cuts of the result's longer side, which leaves the smaller operand for all threads to read.
  int pieces = 1;
  // Cuts of the depth. Each gives a partial product.
  int layers = 1;

  int64_t count() const { return batches * pieces * layers; }
};

Tasks TasksFor(const plan::View& result, int64_t depth, int threads) {
  const int64_t elements = ElementCount(result.shape);
  if (elements == 0) return {};
  const int64_t rows = result.shape[result.shape.size() - 2];
  const int64_t columns = result.shape.back();
  Tasks tasks{.threads = UsefulThreads(elements * depth / kMultipliesPerOperation, threads),
              .batches = elements / (rows * columns)};
  const int cuts = PiecesPerTask(tasks.batches, tasks.threads);
  tasks.pieces = cuts;
  if (result.type != proto::F32) return tasks;
  // The fewest layers that leave pieces large enough for oneDNN's fast path.
  for (int layers = 1; layers <= kMaxLayers && layers * kMinLayerDepth <= depth; ++layers) {
    if (cuts % layers == 0 &&
        GemmPacks(std::min(rows, columns), std::max(rows, columns) * layers / cuts)) {
      tasks.pieces = cuts / layers;
      tasks.layers = layers;
      break;
    }
  }
  return tasks;
}

// Whether both views are dense along the same one of their last two dimensions.
bool HaveDenseLines(const plan::View& a, const plan::View& b) {
  const auto dense = [&](size_t d) { return a.strides[d] == 1 && b.strides[d] == 1; };
  return dense(a.shape.size() - 1) || dense(a.shape.size() - 2);
}

// For parts of views that HaveDenseLines, or are the same.
void CopyLines(const Matrix& from, const Matrix& to, int64_t width) {
  if (from.tile.data == to.tile.data) return;
  const bool by_rows = from.tile.column_stride == width && to.tile.column_stride == width;
  const Matrix source = by_rows ? from : from.Transposed();
  const Matrix target = by_rows ? to : to.Transposed();
  for (int64_t line = 0; line < target.rows; ++line) {
    std::memcpy(target.tile.data + line * target.tile.row_stride,
                source.tile.data + line * source.tile.row_stride, target.columns * width);
  }
}

// The first layer goes to the result, on top of the addend where that saves a pass. Scratch holds
// the threads' own scratch or that of the final pass, and then the other layers.
class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(absl::Span<const plan::View> inputs, const plan::View& result, int threads)
      : left_(inputs[0]),
        right_(inputs[1]),
        tasks_(TasksFor(result, left_.shape.back(), threads)),
        layers_(
            tasks_.layers,
            {.type = result.type, .shape = result.shape, .strides = DenseStrides(result.shape)}),
        layer_bytes_(ElementCount(result.shape) * ByteWidth(result.type)),
        thread_bytes_(GemmScratchBytes(result.type, left_.shape.back())),
        layers_offset_(tasks_.threads * thread_bytes_) {
    layers_[0] = result;
  }

  // `addend` may be null.
  absl::Status PrepareEpilogue(const plan::View* addend, bool relu, int threads) {
    const plan::View& result = layers_[0];
    const bool needs_pass = relu || tasks_.layers > 1;
    std::vector<plan::View> parts = layers_;
    if (addend != nullptr) {
      if (*addend == result || (!needs_pass && HaveDenseLines(*addend, result))) {
        base_ = *addend;
      } else {
        parts.push_back(*addend);
      }
    }
    parts_ = parts.size();
    if (parts_ == 1 && !relu) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(sum_, PrepareCombination(proto::SUM, parts, result, threads, relu));
    layers_offset_ = std::max(layers_offset_, sum_->scratch_bytes());
    return absl::OkStatus();
  }

  int64_t scratch_bytes() const override {
    return layers_offset_ + (tasks_.layers - 1) * layer_bytes_;
  }

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(tasks_.threads, [&](int thread) {
      const Share share = ShareOf(tasks_.count(), thread, tasks_.threads);
      for (int64_t task = share.begin; task < share.end; ++task) RunTask(call, thread, task);
    });
    if (sum_ == nullptr) return absl::OkStatus();
    std::array<const std::byte*, kMaxLayers + 1> parts = {};
    for (int layer = 0; layer < tasks_.layers; ++layer) parts[layer] = LayerAddress(call, layer);
    if (parts_ > layers_.size()) parts[tasks_.layers] = call.inputs[2];
    return sum_->Run(
        {absl::MakeConstSpan(parts).first(parts_), call.outputs, call.scratch, call.pool});
  }

  CpuWork work() const override {
    const plan::View& result = layers_[0];
    auto rows = static_cast<double>(result.shape[result.shape.size() - 2]);
    auto columns = static_cast<double>(result.shape.back());
    (rows > columns ? rows : columns) /= tasks_.pieces;
    const double depth = static_cast<double>(left_.shape.back()) / tasks_.layers;
    const auto width = static_cast<double>(ByteWidth(result.type));
    const bool by_rows = result.strides.back() == 1;
    CpuWork work = by_rows ? GemmWork(result.type, rows, columns, depth)
                           : GemmWork(result.type, columns, rows, depth);
    work += {{CpuUnit::kReadByte, (rows + columns) * depth * width},
             {CpuUnit::kWrittenByte, rows * columns * width}};
    work = work * MostTasks(tasks_.count(), tasks_.threads);
    if (base_) work[CpuUnit::kReadByte] += DistinctBytes(*base_) / tasks_.threads;
    if (sum_ != nullptr) work += sum_->work();
    return work;
  }

 private:
  std::byte* LayerAddress(const KernelCall& call, int layer) const {
    return layer == 0 ? call.outputs[0]
                      : call.scratch + layers_offset_ + (layer - 1) * layer_bytes_;
  }

  void RunTask(const KernelCall& call, int thread, int64_t task) const {
    const auto layer = static_cast<int>(task % tasks_.layers);
    const auto piece = static_cast<int>(task / tasks_.layers % tasks_.pieces);
    const int64_t batch = task / tasks_.layers / tasks_.pieces;
    const Share depth = ShareOf(left_.shape.back(), layer, tasks_.layers, kGrain);
    const Matrix a = MatrixOf(left_, call.inputs[0], batch).Columns(depth);
    const Matrix b = MatrixOf(right_, call.inputs[1], batch).Rows(depth);
    const Matrix c = MatrixOf(layers_[layer], LayerAddress(call, layer), batch);
    const Share side = ShareOf(std::max(c.rows, c.columns), piece, tasks_.pieces, kGrain);
    if (side.size() == 0) return;
    const Share rows = c.rows > c.columns ? side : Share{0, c.rows};
    const Share columns = c.rows > c.columns ? Share{0, c.columns} : side;
    const Matrix part = c.Rows(rows).Columns(columns);
    const bool adds = base_ && layer == 0;
    if (adds) {
      CopyLines(MatrixOf(*base_, call.inputs[2], batch).Rows(rows).Columns(columns), part,
                ByteWidth(left_.type));
    }
    Gemm(left_.type, a.Rows(rows), b.Columns(columns), part, call.scratch + thread * thread_bytes_,
         adds);
  }

  plan::View left_;
  plan::View right_;
  Tasks tasks_;
  std::vector<plan::View> layers_;
  int64_t layer_bytes_;
  int64_t thread_bytes_;
  int64_t layers_offset_;
  // The addend, if the first layer starts from it.
  std::optional<plan::View> base_;
  // The final pass, if there is one. Its parts are the layers, and then any other addend.
  std::unique_ptr<Kernel> sum_;
  size_t parts_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PrepareMatMul(const plan::MatMul& matmul,
                                                      absl::Span<const plan::View> inputs,
                                                      const plan::View& result, int threads) {
  auto kernel = std::make_unique<MatMulKernel>(inputs, result, threads);
  ABSL_RETURN_IF_ERROR(
      kernel->PrepareEpilogue(inputs.size() > 2 ? &inputs[2] : nullptr, matmul.relu, threads));
  return kernel;
}

}  // namespace apcc::cpu
