#include "compiler/import/resampling.h"

#include <algorithm>
#include <cmath>

#include "compiler/import/budgets.h"
#include "compiler/import/window_geometry.h"

namespace apcc {
namespace {

using Kind = Interpolation::Kind;

// The most indices or weights for one axis. They are constants of the plan.
constexpr int64_t kMaxTable = 1 << 24;
// Coordinates that are closer than this are taken as equal.
constexpr double kRounding = 1e-9;

double Triangle(double distance) { return std::max(1 - std::abs(distance), 0.0); }

// Keys' cubic convolution kernel.
double Cubic(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return (((a + 2) * x - (a + 3)) * x * x) + 1;
  return x < 2 ? a * ((((x - 5) * x + 8) * x) - 4) : 0;
}

// How many times the filter is wider than usual.
double Widening(const ResampledAxis& axis, const Interpolation& how) {
  return how.antialias ? std::max(1 / axis.scale, 1.0) : 1;
}

// How many elements the filter reaches on either side.
double Reach(const ResampledAxis& axis, const Interpolation& how) {
  return std::ceil(Widening(axis, how) * (how.kind == Kind::kCubic ? 2 : 1));
}

double Taps(const ResampledAxis& axis, const Interpolation& how) {
  return how.kind == Kind::kNearest ? 1 : 2 * Reach(axis, how);
}

int64_t NearestInside(double coordinate, int64_t length) {
  return static_cast<int64_t>(std::clamp(coordinate, 0.0, static_cast<double>(length - 1)));
}

Value PickNearest(Builder& b, Value x, const ResampledAxis& axis, const Interpolation& how) {
  const int64_t length = ShapeOf(x)[axis.dim];
  const int64_t factor = axis.size / length;
  bool repeats = axis.size % length == 0;
  HostTensor indices = HostTensor::Zeros(proto::I64, {axis.size});
  for (auto [i, index] : llvm::enumerate(indices.ints)) {
    // A scale is an f32, so 11 / 1.1 is a hair below 10 until it is one too.
    const auto coordinate = static_cast<float>(axis.coordinate(static_cast<int64_t>(i)));
    index = NearestInside(how.round(coordinate), length);
    repeats = repeats && index == static_cast<int64_t>(i) / factor;
  }
  if (!repeats) return b.Gather(x, b.Constant(indices), axis.dim);
  if (factor == 1) return x;
  Dims shape(ShapeOf(x));
  Dims repeated = shape;
  repeated.insert(repeated.begin() + axis.dim + 1, factor);
  shape[axis.dim] = axis.size;
  return b.Reshape(b.Unreduce(x, b.Type(ElementTypeOf(x), repeated), axis.dim + 1), shape);
}

Value WeighNeighbours(Builder& b, Value x, const ResampledAxis& axis, const Interpolation& how) {
  const int64_t length = ShapeOf(x)[axis.dim];
  const double reach = Reach(axis, how);
  const auto taps = static_cast<int64_t>(2 * reach);
  HostTensor indices = HostTensor::Zeros(proto::I64, {axis.size, taps});
  HostTensor weights = HostTensor::Zeros(ElementTypeOf(x), {axis.size, taps});
  for (int64_t i = 0; i < axis.size; ++i) {
    const double coordinate = axis.coordinate(i);
    const absl::Span<double> row = absl::MakeSpan(weights.floats).subspan(i * taps, taps);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double place = std::floor(coordinate) - reach + 1 + static_cast<double>(tap);
      const int64_t index = NearestInside(place, length);
      indices.ints[(i * taps) + tap] = index;
      if (how.exclude_outside && static_cast<double>(index) != place) continue;
      const double distance = (place - coordinate) / Widening(axis, how);
      row[tap] =
          how.kind == Kind::kCubic ? Cubic(distance, how.cubic_coefficient) : Triangle(distance);
      total += row[tap];
    }
    for (double& weight : row) weight = total == 0 ? 0 : weight / total;
  }
  Value picks = b.Gather(x, b.Constant(indices), axis.dim);
  Value factors = b.Broadcast(b.Constant(weights), TypeOf(picks), {axis.dim, axis.dim + 1});
  return b.Reduce(proto::SUM, b.Mul(picks, factors), axis.dim + 1);
}

Value Extrapolate(Builder& b, Value y, const ResampledAxis& axis, int64_t length, double value) {
  HostTensor is_outside = HostTensor::Zeros(proto::BOOL, {axis.size});
  for (int64_t i = 0; i < axis.size; ++i) {
    const double coordinate = axis.coordinate(i);
    is_outside.ints[i] = static_cast<int64_t>(
        coordinate < -kRounding || coordinate > static_cast<double>(length - 1) + kRounding);
  }
  return b.Select(b.Broadcast(b.Constant(is_outside), TypeOf(y), axis.dim), b.SplatLike(y, value),
                  y);
}

// Whether `x` is an image, and each element along the axis spreads over its results in one way.
bool SpreadsEvenly(Value x, const ResampledAxis& axis, const Interpolation& how) {
  const int64_t length = ShapeOf(x)[axis.dim];
  const int64_t factor = axis.size / length;
  return how.kind == Kind::kLinear && !how.extrapolation && axis.dim >= 2 &&
         RankOf(x) <= 2 + kMaxWindowAxes && ShapeOf(x)[1] > 0 && factor > 1 &&
         axis.size % length == 0 && axis.scale == static_cast<double>(factor) &&
         std::abs(axis.coordinate(factor) - axis.coordinate(0) - 1) < kRounding;
}

// Linear interpolation as a depthwise transposed convolution by a triangle. A result near the edge
// has one neighbour, and should equal it, so it is divided by that neighbour's weight.
Value Spread(Builder& b, Value x, const ResampledAxis& axis) {
  SmallVector<WindowAxis> windows;
  for (int64_t size : ShapeOf(x).drop_front(2)) windows.push_back({.image = size, .windows = size});
  WindowAxis& along = windows[axis.dim - 2];
  along.image = axis.size;
  along.stride = axis.size / along.windows;
  HostTensor triangle = {.type = ElementTypeOf(x)};
  for (int64_t i = -along.stride; i < 2 * along.stride; ++i) {
    const double weight = Triangle(axis.coordinate(i));
    if (weight < kRounding) continue;
    if (triangle.floats.empty()) along.pad = -i;
    triangle.floats.push_back(weight);
  }
  along.size = std::ssize(triangle.floats);
  triangle.shape = {along.size};
  HostTensor corrections = HostTensor::Zeros(triangle.type, {axis.size});
  for (int64_t i = 0; i < axis.size; ++i) {
    const double coordinate = axis.coordinate(i);
    const double inside = std::clamp(coordinate, 0.0, static_cast<double>(along.windows - 1));
    corrections.floats[i] = 1 / Triangle(coordinate - inside);
  }

  Dims shape(ShapeOf(x));
  Dims grouped = shape;
  grouped.insert(grouped.begin() + 2, 1);
  Dims filter_shape = {shape[1], 1, 1};
  for (const WindowAxis& each : windows) filter_shape.push_back(each.size);
  Value filter =
      b.Broadcast(b.Constant(triangle), b.Type(triangle.type, filter_shape), axis.dim + 1);
  shape[axis.dim] = axis.size;
  Value y = b.Reshape(
      b.Window(proto::CONVOLVE_IMAGE_GRADIENT, {b.Reshape(x, grouped), filter}, windows), shape);
  return b.Mul(y, b.Broadcast(b.Constant(corrections), TypeOf(y), axis.dim));
}

}  // namespace

Lowered Resample(Builder& b, Value x, ArrayRef<ResampledAxis> axes, const Interpolation& how) {
  const ElementType type = ElementTypeOf(x);
  if (how.kind != Kind::kNearest) x = Widened(b, x);
  for (const ResampledAxis& axis : axes) {
    const double indices = static_cast<double>(axis.size) * Taps(axis, how);
    if (indices > kMaxTable) {
      return absl::UnimplementedError(absl::StrCat("resizing axis ", axis.dim, " takes more than ",
                                                   kMaxTable, " indices, which is the limit"));
    }
    ABSL_RETURN_IF_ERROR(Spend(kResizeTables, indices, x.getDefiningOp()));
  }
  for (const ResampledAxis& axis : axes) {
    const int64_t length = ShapeOf(x)[axis.dim];
    Dims picks(ShapeOf(x));
    picks[axis.dim] = axis.size * static_cast<int64_t>(Taps(axis, how));
    ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(x), picks));
    if (how.kind == Kind::kNearest) {
      x = PickNearest(b, x, axis, how);
    } else {
      x = SpreadsEvenly(x, axis, how) ? Spread(b, x, axis) : WeighNeighbours(b, x, axis, how);
    }
    if (how.extrapolation) x = Extrapolate(b, x, axis, length, *how.extrapolation);
  }
  return b.Convert(x, type);
}

}  // namespace apcc
