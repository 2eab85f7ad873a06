#include "compiler/calibrate/kernel_probes.h"

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace apcc::calibration {
namespace {

using plan::View;

View Transposed(View matrices) {
  std::swap(matrices.shape[1], matrices.shape[2]);
  std::swap(matrices.strides[1], matrices.strides[2]);
  return matrices;
}

WindowAxis AxisOf(const Images& images) {
  const int64_t pad = (images.filter - 1) / 2;
  return {.image = images.side,
          .windows = (images.side + 2 * pad - images.filter) / images.stride + 1,
          .size = images.filter,
          .stride = images.stride,
          .pad = pad};
}

}  // namespace

void AddLinearLayer(const Product& product, ProbeBuilder& probes) {
  const auto input = [&](int64_t rows, int64_t columns) {
    return probes.Input(product.type, {product.batch, rows, columns});
  };
  const auto multiply = [&](const View& a, const View& b) {
    probes.Add(plan::MatMul(), {a, b},
               {probes.Output(product.type, {product.batch, a.shape[1], b.shape[2]})});
  };
  const View x = input(product.m, product.k);
  multiply(x, Transposed(input(product.n, product.k)));
  const View slopes = input(product.m, product.n);
  multiply(slopes, input(product.n, product.k));
  multiply(Transposed(slopes), input(product.m, product.k));
}

void AddAttention(const Heads& heads, ProbeBuilder& probes) {
  const int64_t row = heads.heads * heads.width;
  const Shape stored = {heads.batch, heads.length, row};
  // Heads lie side by side in the rows of a projection.
  const auto by_head = [&](const View& view) {
    return Viewed(view, {heads.batch, heads.heads, heads.length, heads.width},
                  {heads.length * row, heads.width, row, 1});
  };
  const auto input = [&] { return by_head(probes.Input(heads.type, stored)); };
  const auto output = [&] { return by_head(probes.Output(heads.type, stored)); };
  plan::Attention attention{.scale = 1 / std::sqrt(static_cast<double>(heads.width)),
                            .hidden = -std::numeric_limits<double>::infinity(),
                            .hidden_replaces = true,
                            .causal = heads.causal};
  std::vector<View> inputs = {input(), input(), input()};
  if (heads.causal) {
    const View places = probes.Indices({{0, heads.length}});
    const Shape scores = {heads.batch, heads.heads, heads.length, heads.length};
    attention.comparisons = {proto::LESS_EQUAL};
    inputs.push_back(Viewed(places, scores, {0, 0, 0, 1}));
    inputs.push_back(Viewed(places, scores, {0, 0, 1, 0}));
  }
  probes.Add(attention, inputs, {output()});
  attention.gradients = {0, 1, 2};
  for (int i = 0; i < 3; ++i) inputs[i] = input();
  inputs.push_back(input());
  probes.Add(attention, inputs, {output(), output(), output()});
}

void AddConvolution(const Images& images, ProbeBuilder& probes) {
  const WindowAxis axis = AxisOf(images);
  const Shape image = {images.batch, images.groups, images.in, axis.image, axis.image};
  const Shape filter = {images.groups, images.out, images.in, axis.size, axis.size};
  const Shape windows = {images.batch, images.groups, images.out, axis.windows, axis.windows};
  const auto add = [&](proto::WindowKind kind, const Shape& a, const Shape& b,
                       const Shape& result) {
    probes.Add(plan::Window{kind, {axis, axis}},
               {probes.Input(images.type, a), probes.Input(images.type, b)},
               {probes.Output(images.type, result)});
  };
  add(proto::CONVOLVE, image, filter, windows);
  add(proto::CONVOLVE_IMAGE_GRADIENT, windows, filter, image);
  add(proto::CONVOLVE_FILTER_GRADIENT, image, windows, filter);
}

void AddPools(const Images& images, ProbeBuilder& probes) {
  const WindowAxis axis = AxisOf(images);
  for (const proto::WindowKind kind : {proto::SUM_POOL, proto::MAX_POOL, proto::MAX_POOL_TAP}) {
    probes.Add(plan::Window{kind, {axis, axis}},
               {probes.Input(images.type, {images.batch, images.in, axis.image, axis.image})},
               {probes.Output(kind == proto::MAX_POOL_TAP ? proto::I32 : images.type,
                              {images.batch, images.in, axis.windows, axis.windows})});
  }
}

void AddLookups(int64_t rows, int64_t width, int64_t picks, ProbeBuilder& probes) {
  // A large prime, so that consecutive picks lie far apart.
  constexpr int64_t kLeap = 1'000'003;
  std::vector<Run> values;
  values.reserve(picks);
  for (int64_t pick = 0; pick < picks; ++pick) values.push_back({pick * kLeap % rows, 1});
  const View indices = Viewed(probes.Indices(std::move(values)), {1, picks}, {picks, 1});
  const plan::TableRows all{rows, {{0, rows}}};
  const Shape table = {1, 1, rows, width};
  const Shape picked = {1, 1, picks, width};
  probes.Add(plan::Gather{all}, {probes.Input(proto::F32, table), indices},
             {probes.Output(proto::F32, picked)});
  probes.Add(plan::ScatterAdd{all}, {probes.Input(proto::F32, picked), indices},
             {probes.Output(proto::F32, table)});
}

void AddSplit(int64_t rows, int64_t width, ProbeBuilder& probes) {
  const auto half = [&](int64_t first) { return Region{{{0, rows}}, {{first, width / 2}}}; };
  probes.Add(plan::Reblock{plan::Reblock::Kind::kSplit, {rows, width}, {half(0), half(width / 2)}},
             {probes.Input(proto::F32, {rows * width})},
             {probes.Output(proto::F32, {rows * width})});
}

}  // namespace apcc::calibration
