#include "runtime/cuda/window/launches.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"
#include "runtime/cuda/matmul/tile_shape.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace {

constexpr int kWarpThreads = 32;
// Sums that one thread keeps in registers. A filter of one run has constant taps, so 7x7 fits.
constexpr int64_t kLongestRun = 49;

// How many threads share a window. With one each, neighbours read neighbours only if the windows
// lie close together.
int PoolLanes(const WindowGeometry& geometry) {
  const int64_t taps = geometry.Count(&WindowAxis::size);
  if (taps < kWarpThreads) return 1;
  const WindowAxis& last = geometry.axes.back();
  if (last.windows >= 8 && last.stride < 8) return 1;
  return taps >= 16 * kWindowThreads ? kWindowThreads : kWarpThreads;
}

// Into how many shares a filter gradient's sum is cut, if each takes `blocks`, so that there are
// about `wanted` blocks. A share has at least `shortest` terms, unless it is the last.
int64_t Shares(const WindowGeometry& geometry, int64_t blocks, int64_t wanted, int64_t shortest) {
  const int64_t terms = geometry.batch * geometry.Count(&WindowAxis::windows);
  const int64_t length = DivideUp(terms, std::max<int64_t>(wanted / blocks, 1));
  return DivideUp(terms, std::max(length, shortest));
}

struct Phases {
  int64_t count = 1;
  // In the longest one.
  int64_t elements = 1;
};

// As in axis.cuh.
Phases PhasesOf(const WindowGeometry& geometry) {
  Phases phases;
  for (const WindowAxis& axis : geometry.axes) {
    const int64_t count = axis.dilation == 1 && axis.stride <= axis.image ? axis.stride : 1;
    phases.count *= count;
    phases.elements *= DivideUp(axis.image, count);
  }
  return phases;
}

WindowLaunch TiledLaunch(const WindowGeometry& geometry, const char* function, int64_t products,
                         int64_t rows, int64_t columns, int multiprocessors) {
  const TileShape tile = ChooseTileShape(geometry.type, products, rows, columns, multiprocessors);
  return {"tiled_convolution.cuh",
          absl::StrFormat("%s<Shape, %d, %d>", function, tile.rows, tile.columns),
          products * tile.RowTiles(rows) * tile.ColumnTiles(columns)};
}

WindowLaunch TiledFilterGradientLaunch(const WindowGeometry& geometry, int multiprocessors) {
  constexpr int64_t kShortestShare = 256;
  const int64_t columns = geometry.in * geometry.Count(&WindowAxis::size);
  const int64_t wanted = int64_t{2} * multiprocessors;
  const TileShape tile =
      ChooseTileShape(geometry.type, geometry.groups * Shares(geometry, 1, wanted, kShortestShare),
                      geometry.out, columns, multiprocessors);
  const int64_t blocks = geometry.groups * tile.RowTiles(geometry.out) * tile.ColumnTiles(columns);
  const int64_t shares = Shares(geometry, blocks, wanted, kShortestShare);
  return {
      "tiled_convolution.cuh",
      absl::StrFormat("FilterGradientByTiles<Shape, %d, %d, %d>", tile.rows, tile.columns, shares),
      blocks * shares, shares};
}

}  // namespace

WindowLaunch PoolLaunch(const WindowGeometry& geometry) {
  const int lanes = WritesImage(geometry.kind) ? 1 : PoolLanes(geometry);
  WindowLaunch launch{"pool.cuh", "", DivideUp(geometry.result_elements(), kWindowThreads / lanes)};
  switch (geometry.kind) {
    case proto::SUM_POOL_GRADIENT:
      launch.function = "SumPoolGradient<Shape>";
      break;
    case proto::MAX_POOL_GRADIENT:
      launch.function = "MaxPoolGradient<Shape>";
      break;
    case proto::MAX_POOL_TAP:
      launch.function = absl::StrFormat("MaxPoolTap<Shape, %d>", lanes);
      break;
    default:
      launch.function = absl::StrFormat("Pool<Shape, %d, %s>", lanes,
                                        geometry.kind == proto::SUM_POOL ? "Sum" : "Max");
  }
  return launch;
}

WindowLaunch DirectConvolutionLaunch(const WindowGeometry& geometry, int multiprocessors) {
  if (geometry.kind != proto::CONVOLVE_FILTER_GRADIENT) {
    return {"direct_convolution.cuh",
            WritesImage(geometry.kind) ? "ImageGradientDirectly<Shape>" : "ConvolveDirectly<Shape>",
            DivideUp(geometry.result_elements(), kWindowThreads)};
  }
  const int64_t taps = geometry.Count(&WindowAxis::size);
  const int64_t run = DivideUp(taps, DivideUp(taps, kLongestRun));
  const int64_t blocks = geometry.groups * geometry.out * geometry.in * DivideUp(taps, run);
  const int64_t shares =
      Shares(geometry, blocks, int64_t{8} * multiprocessors, int64_t{8} * kWindowThreads);
  return {"direct_convolution.cuh",
          absl::StrFormat("FilterGradientDirectly<Shape, %d, %d>", run, shares), blocks * shares,
          shares};
}

WindowLaunch TiledConvolutionLaunch(const WindowGeometry& geometry, int multiprocessors) {
  if (geometry.kind == proto::CONVOLVE) {
    return TiledLaunch(geometry, "ConvolveByTiles", geometry.groups, geometry.out,
                       geometry.batch * geometry.Count(&WindowAxis::windows), multiprocessors);
  }
  if (geometry.kind == proto::CONVOLVE_IMAGE_GRADIENT) {
    const Phases phases = PhasesOf(geometry);
    return TiledLaunch(geometry, "ImageGradientByTiles", geometry.groups * phases.count,
                       geometry.in, geometry.batch * phases.elements, multiprocessors);
  }
  return TiledFilterGradientLaunch(geometry, multiprocessors);
}

}  // namespace apcc::cuda
