// The host's side of tile_product.cuh.
#ifndef APCC_RUNTIME_CUDA_MATMUL_TILE_SHAPE_H_
#define APCC_RUNTIME_CUDA_MATMUL_TILE_SHAPE_H_

#include <cstdint>

#include "ir/layout/element_type.h"
#include "support/rounding.h"

namespace apcc::cuda {

inline constexpr int kProductThreads = 256;

struct TileShape {
  int rows = 0;
  int columns = 0;

  int64_t RowTiles(int64_t all_rows) const { return DivideUp(all_rows, rows); }
  int64_t ColumnTiles(int64_t all_columns) const { return DivideUp(all_columns, columns); }
};

// For `products` results of this size: the largest tile that leaves no multiprocessor idle.
TileShape ChooseTileShape(ElementType type, int64_t products, int64_t rows, int64_t columns,
                          int multiprocessors);

}  // namespace apcc::cuda

#endif  // APCC_RUNTIME_CUDA_MATMUL_TILE_SHAPE_H_
