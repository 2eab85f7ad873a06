// The product of two strided matrices, on one thread. f32 goes straight to oneDNN. Other types are
// converted to their lane type, a block at a time.
#ifndef APCC_RUNTIME_CPU_GEMM_H_
#define APCC_RUNTIME_CPU_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "ir/cluster/cpu_work.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/cache_line.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/tile_op.h"
#include "support/rounding.h"

namespace apcc::cpu {

struct Matrix {
  static Matrix Dense(const void* data, int64_t rows, int64_t columns, int64_t width) {
    return {
        {static_cast<std::byte*>(const_cast<void*>(data)), columns * width, width}, rows, columns};
  }

  Matrix Transposed() const {
    return {{tile.data, tile.column_stride, tile.row_stride}, columns, rows};
  }
  Matrix Rows(Share share) const {
    return {{tile.data + share.begin * tile.row_stride, tile.row_stride, tile.column_stride},
            share.size(),
            columns};
  }
  Matrix Columns(Share share) const { return Transposed().Rows(share).Transposed(); }
  bool HasDenseRows(int64_t width) const { return columns == 1 || tile.column_stride == width; }

  Tile tile;
  int64_t rows = 0;
  int64_t columns = 0;
};

// The row stride for a matrix in scratch: an odd number of cache lines. Rows that lie a large power
// of two apart evict each other, which halves the speed of a small product.
inline int64_t Pitch(int64_t row_bytes) {
  return (DivideUp(row_bytes, kCacheLine) | 1) * kCacheLine;
}

// The last two dimensions of a view, at the row-major index `batch` of the others.
Matrix MatrixOf(const plan::View& view, const std::byte* data, int64_t batch);

// A multiple of the cache line.
int64_t GemmScratchBytes(ElementType type, int64_t depth);

// Whether oneDNN repacks the operands for an f32 result of this size. For a smaller one it reads
// them where they lie, which is about a quarter slower once they outgrow the cache.
bool GemmPacks(int64_t rows, int64_t columns);

// c = a b, or c += a b if `adds`, where `c` is not empty. oneDNN takes one packing buffer from the
// heap for each call. Its matmul primitive accepts a scratchpad, but is slower and allocates more
// often.
void Gemm(ElementType type, const Matrix& a, const Matrix& b, const Matrix& c, std::byte* scratch,
          bool adds = false);

// Of one such product, without bringing its matrices from memory. Sizes may be means.
CpuWork GemmWork(ElementType type, double rows, double columns, double depth);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_GEMM_H_
