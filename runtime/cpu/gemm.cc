#include "runtime/cpu/gemm.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/log/absl_check.h"
#include "ir/layout/element_type.h"
#include "oneapi/dnnl/dnnl.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/element.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

// The side of the blocks that are converted to lanes.
constexpr int64_t kBlock = 256;

constexpr int64_t kWidth = sizeof(float);
constexpr double kCachedElements = 1 << 18;

// Of the right operand, which in a layer is the weights. It stays in a core's own cache.
constexpr int64_t kPanelDepth = 384;
constexpr int64_t kPanelColumns = 192;
// Fewer rows do not repay the copy.
constexpr double kLeastRowsPerPanel = 128;

// Whether to pack the right operand in panels, because oneDNN would read it where it lies.
bool PacksPanels(double rows, double columns, double depth) {
  return rows >= kLeastRowsPerPanel && depth * columns > kCachedElements &&
         !GemmPacks(std::llround(std::ceil(rows)), std::llround(std::ceil(columns)));
}

int64_t BlockBytes(ElementType type) { return kBlock * kBlock * ByteWidth(LaneType(type)); }

// oneDNN has no empty products, so those take the way of the other types.
bool IsDirect(ElementType type, int64_t depth) { return type == proto::F32 && depth > 0; }

// c = a b + keep c. No dimension is 0.
void MultiplyFloats(const Matrix& a, const Matrix& b, const Matrix& c, float keep) {
  if (!c.HasDenseRows(kWidth)) {
    return MultiplyFloats(b.Transposed(), a.Transposed(), c.Transposed(), keep);
  }
  const auto order = [](const Matrix& m) { return m.HasDenseRows(kWidth) ? 'N' : 'T'; };
  const auto data = [](const Matrix& m) { return reinterpret_cast<float*>(m.tile.data); };
  const auto pitch = [](const Matrix& m) {
    const Matrix stored = m.HasDenseRows(kWidth) ? m : m.Transposed();
    return stored.rows == 1 ? stored.columns : stored.tile.row_stride / kWidth;
  };
  // oneDNN would start an OpenMP team under each of our threads. The setting is per thread.
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm(order(a), order(b), c.rows, c.columns, a.columns, 1, data(a), pitch(a), data(b),
                 pitch(b), keep, data(c), pitch(c));
  ABSL_CHECK_EQ(status, dnnl_success);
}

// A copy in `scratch`, dense along the same dimension.
Matrix Packed(const Matrix& m, std::byte* scratch) {
  const bool by_rows = m.HasDenseRows(kWidth);
  const Matrix lines = by_rows ? m : m.Transposed();
  const Matrix copy{{scratch, Pitch(lines.columns * kWidth), kWidth}, lines.rows, lines.columns};
  for (int64_t line = 0; line < lines.rows; ++line) {
    std::memcpy(scratch + line * copy.tile.row_stride,
                lines.tile.data + line * lines.tile.row_stride, lines.columns * kWidth);
  }
  return by_rows ? copy : copy.Transposed();
}

void MultiplyByPanels(const Matrix& a, const Matrix& b, const Matrix& c, float keep,
                      std::byte* scratch) {
  if (!c.HasDenseRows(kWidth)) {
    return MultiplyByPanels(b.Transposed(), a.Transposed(), c.Transposed(), keep, scratch);
  }
  if (!PacksPanels(static_cast<double>(c.rows), static_cast<double>(c.columns),
                   static_cast<double>(b.rows))) {
    return MultiplyFloats(a, b, c, keep);
  }
  for (int64_t column = 0; column < c.columns; column += kPanelColumns) {
    const Share columns{column, std::min(column + kPanelColumns, c.columns)};
    for (int64_t k = 0; k < b.rows; k += kPanelDepth) {
      const Share depth{k, std::min(k + kPanelDepth, b.rows)};
      MultiplyFloats(a.Columns(depth), Packed(b.Rows(depth).Columns(columns), scratch),
                     c.Columns(columns), k == 0 ? keep : 1);
    }
  }
}

// c += a b, for dense matrices of a lane type. Only those of f32 may be column-major.
void AddProduct(ElementType lane, const Matrix& a, const Matrix& b, const Matrix& c) {
  if (lane == proto::F32) return MultiplyFloats(a, b, c, 1);
  VisitLaneType(lane, [&]<typename T>() {
    using W = Wrapping<T>;
    for (int64_t i = 0; i < c.rows; ++i) {
      W* sums = reinterpret_cast<W*>(c.tile.data) + i * c.columns;
      for (int64_t k = 0; k < a.columns; ++k) {
        const W factor = reinterpret_cast<const W*>(a.tile.data)[i * a.columns + k];
        const W* terms = reinterpret_cast<const W*>(b.tile.data) + k * b.columns;
        for (int64_t j = 0; j < c.columns; ++j) sums[j] += factor * terms[j];
      }
    }
  });
}

void CastMatrix(ElementType from_type, const Matrix& from, ElementType to_type, const Matrix& to) {
  if (from.tile.row_stride < from.tile.column_stride &&
      to.tile.row_stride < to.tile.column_stride) {
    return CastMatrix(from_type, from.Transposed(), to_type, to.Transposed());
  }
  FindTileOp(OpSpec::Cast(from_type, to_type), {to.tile.column_stride, from.tile.column_stride})(
      {.result = to.tile, .arguments = {from.tile}, .rows = to.rows, .columns = to.columns});
}

// `c` is at most one block.
void MultiplyInLanes(ElementType type, const Matrix& a, const Matrix& b, const Matrix& c,
                     std::byte* scratch, bool adds) {
  const ElementType lane = LaneType(type);
  const int64_t width = ByteWidth(lane);
  const auto block_for = [&](const Matrix& m, int64_t index) {
    std::byte* data = scratch + index * BlockBytes(type);
    // oneDNN takes either order, and a cast is fast only along dense lines.
    if (lane == proto::F32 && !m.HasDenseRows(ByteWidth(type))) {
      return Matrix{{data, width, m.rows * width}, m.rows, m.columns};
    }
    return Matrix{{data, m.columns * width, width}, m.rows, m.columns};
  };
  const Matrix sums = block_for(c, 0);
  if (adds) {
    CastMatrix(type, c, lane, sums);
  } else {
    std::memset(sums.tile.data, 0, c.rows * c.columns * width);
  }
  for (int64_t k = 0; k < a.columns; k += kBlock) {
    const Share depth{k, std::min(k + kBlock, a.columns)};
    const Matrix a_lanes = block_for(a.Columns(depth), 1);
    const Matrix b_lanes = block_for(b.Rows(depth), 2);
    CastMatrix(type, a.Columns(depth), lane, a_lanes);
    CastMatrix(type, b.Rows(depth), lane, b_lanes);
    AddProduct(lane, a_lanes, b_lanes, sums);
  }
  CastMatrix(lane, sums, type, c);
}

CpuWork FloatProductWork(double rows, double columns, double depth) {
  // oneDNN computes whole vectors of a row.
  constexpr double kLanes = 16;
  CpuUnit multiply = CpuUnit::kPackedMultiply;
  if (!PacksPanels(rows, columns, depth) &&
      !GemmPacks(std::llround(std::ceil(rows)), std::llround(std::ceil(columns)))) {
    multiply = (rows + columns) * depth <= kCachedElements ? CpuUnit::kCachedMultiply
                                                           : CpuUnit::kUnpackedMultiply;
  }
  return {{CpuUnit::kProduct, 1},
          {multiply, rows * std::ceil(columns / kLanes) * kLanes * depth},
          {CpuUnit::kLeftElement, rows * depth},
          {CpuUnit::kRightElement, depth * columns},
          {CpuUnit::kResultElement, rows * columns}};
}

}  // namespace

Matrix MatrixOf(const plan::View& view, const std::byte* data, int64_t batch) {
  const int64_t width = ByteWidth(view.type);
  const size_t row = view.shape.size() - 2;
  for (size_t d = row; d-- > 0; batch /= view.shape[d]) {
    data += batch % view.shape[d] * view.strides[d] * width;
  }
  return {{const_cast<std::byte*>(data), view.strides[row] * width, view.strides[row + 1] * width},
          view.shape[row],
          view.shape[row + 1]};
}

int64_t GemmScratchBytes(ElementType type, int64_t depth) {
  if (!IsDirect(type, depth)) return 3 * BlockBytes(type);
  return std::max(kPanelDepth * Pitch(kPanelColumns * kWidth),
                  kPanelColumns * Pitch(kPanelDepth * kWidth));
}

bool GemmPacks(int64_t rows, int64_t columns) {
  return 1 / static_cast<double>(rows) + 1 / static_cast<double>(columns) < 0.0038;
}

void Gemm(ElementType type, const Matrix& a, const Matrix& b, const Matrix& c, std::byte* scratch,
          bool adds) {
  if (IsDirect(type, a.columns)) return MultiplyByPanels(a, b, c, adds ? 1 : 0, scratch);
  for (int64_t row = 0; row < c.rows; row += kBlock) {
    const Share rows{row, std::min(row + kBlock, c.rows)};
    for (int64_t column = 0; column < c.columns; column += kBlock) {
      const Share columns{column, std::min(column + kBlock, c.columns)};
      MultiplyInLanes(type, a.Rows(rows), b.Columns(columns), c.Rows(rows).Columns(columns),
                      scratch, adds);
    }
  }
}

CpuWork GemmWork(ElementType type, double rows, double columns, double depth) {
  if (rows * columns * depth == 0) return {};
  if (type == proto::F32) return FloatProductWork(rows, columns, depth);
  if (LaneType(type) != proto::F32)
    return {{CpuUnit::kScalarOperation, rows * columns * depth / 2}};
  const auto blocks = [](double length) { return std::ceil(length / kBlock); };
  CpuWork work =
      FloatProductWork(rows / blocks(rows), columns / blocks(columns), depth / blocks(depth)) *
      (blocks(rows) * blocks(columns) * blocks(depth));
  work[CpuUnit::kConversion] +=
      work[CpuUnit::kLeftElement] + work[CpuUnit::kRightElement] + 2 * rows * columns;
  return work;
}

}  // namespace apcc::cpu
