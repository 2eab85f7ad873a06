#include "runtime/cpu/routed.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/row_finder.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {
namespace {

// Columns are cut at multiples of this, so that threads seldom share a cache line.
constexpr int64_t kGrain = 16;

// Both kernels relate vectors of length k, on the left, to vectors of length m, on the right.
class RoutedKernel final : public Kernel {
 public:
  RoutedKernel(const plan::TableRows& rows, const plan::View& table, const plan::View& indices,
               bool writes_table, int threads)
      : finder_(rows, indices),
        table_(table),
        writes_table_(writes_table),
        rows_(table.shape[0]),
        k_(table.shape[1]),
        m_(table.shape[2]),
        width_(ByteWidth(table.type)),
        threads_(
            UsefulThreads((finder_.count() + rows_) * k_ * m_ / kMultipliesPerOperation, threads)),
        // Rows get unequal numbers of vectors, so threads need several tasks each.
        pieces_(rows_ >= int64_t{4} * threads_ ? 1 : threads_),
        places_(layout_.Add(finder_.count() * int64_t{sizeof(int64_t)})),
        starts_(layout_.Add((rows_ + 1) * int64_t{sizeof(int64_t)})),
        left_(layout_.Add(finder_.count() * k_ * width_)),
        right_(layout_.Add(finder_.count() * m_ * width_)),
        // A row that no vector names has a product of depth 0.
        thread_bytes_(GemmScratchBytes(table.type, writes_table ? 0 : k_)) {}

  int64_t scratch_bytes() const override { return layout_.bytes() + threads_ * thread_bytes_; }

  absl::Status Run(const KernelCall& call) const override {
    auto* places = reinterpret_cast<int64_t*>(call.scratch + places_);
    auto* starts = reinterpret_cast<int64_t*>(call.scratch + starts_);
    ABSL_RETURN_IF_ERROR(finder_.Find(call.inputs[2], places));
    if (m_ == 0 || (writes_table_ && k_ == 0)) return absl::OkStatus();
    SortByRow(places, starts);
    CopyToPlaces(call, call.inputs[0], k_ * width_, call.scratch + left_);
    if (writes_table_) CopyToPlaces(call, call.inputs[1], m_ * width_, call.scratch + right_);
    call.pool->Deal(threads_, rows_ * pieces_, [&](int thread, int64_t task) {
      const int64_t row = task / pieces_;
      Multiply(call, row, {starts[row], starts[row + 1]},
               ShareOf(m_, static_cast<int>(task % pieces_), pieces_, kGrain),
               call.scratch + layout_.bytes() + thread * thread_bytes_);
    });
    if (!writes_table_) CopyResultsBack(call);
    return absl::OkStatus();
  }

  // Where the indices send the vectors is not known, so each row of the table gets as many.
  CpuWork work() const override {
    const auto indices = static_cast<double>(finder_.count());
    CpuWork work{{CpuUnit::kIndex, indices}};
    if (rows_ == 0) return work;
    const double vectors = indices * finder_.held_share();
    const double per_row = vectors / static_cast<double>(rows_);
    const auto k = static_cast<double>(k_);
    const double m = static_cast<double>(m_) / pieces_;
    CpuWork product =
        writes_table_ ? GemmWork(table_.type, k, m, per_row) : GemmWork(table_.type, per_row, m, k);
    product[writes_table_ ? CpuUnit::kWrittenByte : CpuUnit::kReadByte] +=
        k * m * static_cast<double>(width_);
    work += product * MostTasks(rows_ * pieces_, threads_);
    const double sorted = vectors * static_cast<double>((k_ + m_) * width_) / threads_;
    work += {{CpuUnit::kReadByte, 2 * sorted}, {CpuUnit::kWrittenByte, 1.5 * sorted}};
    return work;
  }

 private:
  // Turns each vector's row into its place in a stable order by rows, where they begin at `starts`.
  void SortByRow(int64_t* places, int64_t* starts) const {
    std::fill_n(starts, rows_ + 1, 0);
    for (int64_t i = 0; i < finder_.count(); ++i) {
      if (places[i] != kOnAnotherRank) ++starts[places[i]];
    }
    std::partial_sum(starts, starts + rows_ + 1, starts);
    for (int64_t i = finder_.count(); i-- > 0;) {
      if (places[i] != kOnAnotherRank) places[i] = --starts[places[i]];
    }
  }

  template <typename Visitor>
  void ForEachVector(const KernelCall& call, Visitor visit) const {
    const auto* places = reinterpret_cast<const int64_t*>(call.scratch + places_);
    call.pool->Run(threads_, [&](int thread) {
      const Share share = ShareOf(finder_.count(), thread, threads_);
      for (int64_t i = share.begin; i < share.end; ++i) visit(i, places[i]);
    });
  }

  void CopyToPlaces(const KernelCall& call, const std::byte* vectors, int64_t bytes,
                    std::byte* sorted) const {
    ForEachVector(call, [&](int64_t i, int64_t place) {
      if (place != kOnAnotherRank) std::copy_n(vectors + i * bytes, bytes, sorted + place * bytes);
    });
  }

  void CopyResultsBack(const KernelCall& call) const {
    const int64_t bytes = m_ * width_;
    ForEachVector(call, [&](int64_t i, int64_t place) {
      std::byte* result = call.outputs[0] + i * bytes;
      if (place == kOnAnotherRank) {
        std::memset(result, 0, bytes);
      } else {
        std::memcpy(result, call.scratch + right_ + place * bytes, bytes);
      }
    });
  }

  void Multiply(const KernelCall& call, int64_t row, Share vectors, Share columns,
                std::byte* scratch) const {
    if (columns.size() == 0) return;
    const auto sorted = [&](int64_t offset, int64_t length) {
      return Matrix::Dense(call.scratch + offset, finder_.count(), length, width_).Rows(vectors);
    };
    const Matrix left = sorted(left_, k_);
    const Matrix right = sorted(right_, m_).Columns(columns);
    const Matrix matrix =
        MatrixOf(table_, writes_table_ ? call.outputs[0] : call.inputs[1], row).Columns(columns);
    if (writes_table_) {
      Gemm(table_.type, left.Transposed(), right, matrix, scratch);
    } else if (vectors.size() > 0) {
      Gemm(table_.type, left, matrix, right, scratch);
    }
  }

  RowFinder finder_;
  plan::View table_;
  bool writes_table_;
  int64_t rows_;
  int64_t k_;
  int64_t m_;
  int64_t width_;
  int threads_;
  int pieces_;
  ScratchLayout layout_;
  // Offsets in scratch. The threads' own scratch follows.
  int64_t places_;
  int64_t starts_;
  int64_t left_;
  int64_t right_;
  int64_t thread_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareRoutedMatMul(const plan::TableRows& rows,
                                            const plan::Instruction& instruction, int threads) {
  return std::make_unique<RoutedKernel>(rows, instruction.inputs[1], instruction.inputs[2],
                                        /*writes_table=*/false, threads);
}

std::unique_ptr<Kernel> PrepareRoutedOuter(const plan::TableRows& rows,
                                           const plan::Instruction& instruction, int threads) {
  return std::make_unique<RoutedKernel>(rows, instruction.outputs[0], instruction.inputs[2],
                                        /*writes_table=*/true, threads);
}

}  // namespace apcc::cpu
