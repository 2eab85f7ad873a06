#include "ir/layout/factor_rule.h"

#include <algorithm>
#include <numeric>

namespace apcc {
namespace {

// Hands out a shape's dimensions factor by factor.
class DimCursor {
 public:
  DimCursor(absl::Span<const int64_t> shape, TensorFactors& factors)
      : shape_(shape), factors_(factors), left_(shape.empty() ? 1 : shape[0]) {
    factors.resize(shape.size());
  }

  bool done() const { return dim_ == shape_.size(); }
  // What is left of the current dimension.
  int64_t left() const { return left_; }
  // The product of all that was handed out.
  int64_t taken() const { return taken_; }

  void Take(int factor, int64_t size) {
    factors_[dim_].push_back(factor);
    taken_ *= size;
    left_ /= size;
    if (left_ == 1 && ++dim_ < shape_.size()) left_ = shape_[dim_];
  }
  void TakeRestWhole(FactorRule& rule) { Take(rule.AddFactor(left_, FactorKind::kWhole), left_); }
  // Hands out a dimension of size 1 that `other` lacks. As a factor of one of its dimensions, it
  // can stay split: a batch of one example is on one rank before and after it is flattened.
  void TakeUnit(FactorRule& rule, DimCursor& other) {
    if (other.shape_.empty()) return TakeRestWhole(rule);
    const int factor = rule.AddFactor(1, FactorKind::kParallel);
    other.factors_[std::min(other.dim_, other.shape_.size() - 1)].push_back(factor);
    Take(factor, 1);
  }

 private:
  absl::Span<const int64_t> shape_;
  TensorFactors& factors_;
  size_t dim_ = 0;
  int64_t left_;
  int64_t taken_ = 1;
};

}  // namespace

int FactorRule::AddFactor(int64_t size, FactorKind kind) {
  sizes.push_back(size);
  kinds.push_back(kind);
  return static_cast<int>(sizes.size()) - 1;
}

FactorRule FactorRule::Elementwise(absl::Span<const int64_t> shape, int operand_count) {
  FactorRule rule;
  for (int64_t size : shape) rule.result.push_back({rule.AddFactor(size, FactorKind::kParallel)});
  rule.operands.assign(operand_count, rule.result);
  return rule;
}

FactorRule FactorRule::Reshape(absl::Span<const int64_t> from, absl::Span<const int64_t> to) {
  FactorRule rule;
  TensorFactors& operand = rule.operands.emplace_back();
  if (ElementCount(from) == 0) {
    for (int64_t size : from) operand.push_back({rule.AddFactor(size, FactorKind::kWhole)});
    for (int64_t size : to) rule.result.push_back({rule.AddFactor(size, FactorKind::kWhole)});
    return rule;
  }
  DimCursor a(from, operand);
  DimCursor b(to, rule.result);
  while (!a.done() || !b.done()) {
    const bool a_is_unit = !a.done() && a.left() == 1;
    if (a_is_unit != (!b.done() && b.left() == 1)) {
      (a_is_unit ? a : b).TakeUnit(rule, a_is_unit ? b : a);
      continue;
    }
    const int64_t common = std::gcd(a.left(), b.left());
    if (a_is_unit || (a.taken() == b.taken() && common > 1)) {
      const int factor = rule.AddFactor(common, FactorKind::kParallel);
      a.Take(factor, common);
      b.Take(factor, common);
    } else {
      // The boundaries do not line up: catch up on the lagging side.
      const bool a_lags = b.done() || (!a.done() && a.taken() * a.left() <= b.taken() * b.left());
      (a_lags ? a : b).TakeRestWhole(rule);
    }
  }
  return rule;
}

FactorRule FactorRule::Piecewise(absl::Span<const Shape> operands, absl::Span<const int64_t> result,
                                 int64_t dim, int64_t grain) {
  FactorRule rule = Elementwise(result, static_cast<int>(operands.size()));
  const int piece = rule.result[dim][0];
  rule.sizes[piece] = grain;
  if (grain == 1) rule.kinds[piece] = FactorKind::kWhole;
  auto count_pieces = [&](DimFactors& factors, int64_t size) {
    if (size != grain) factors = {rule.AddFactor(size / grain, FactorKind::kWhole), piece};
  };
  for (size_t i = 0; i < operands.size(); ++i) {
    count_pieces(rule.operands[i][dim], operands[i][dim]);
  }
  count_pieces(rule.result[dim], result[dim]);
  return rule;
}

Assignment::Assignment(const FactorRule& rule) : rule_(&rule) {
  factors_.reserve(rule.sizes.size());
  for (int64_t size : rule.sizes) factors_.emplace_back(size);
}

void Assignment::Adopt(const TensorFactors& tensor, absl::Span<const DimLayout> dims) {
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d].IsWhole()) continue;
    Shape sizes;
    for (int factor : tensor[d]) sizes.push_back(rule_->sizes[factor]);
    std::vector<DimLayout> parts = dims[d].Split(sizes);
    for (size_t i = 0; i < parts.size(); ++i) Split(tensor[d][i], std::move(parts[i]));
  }
}

void Assignment::Split(int factor, DimLayout layout) {
  const Axes axes = layout.axes();
  if (rule_->kinds[factor] == FactorKind::kWhole || !factors_[factor].IsWhole() || Uses(axes)) {
    return;
  }
  for (const auto& [image, windows] : rule_->windows) {
    if (factor != image && factor != windows) continue;
    // Halos come from neighbours, so chunks must be consecutive, and follow one list of axes.
    const int partner = factor == image ? windows : image;
    const DimLayout alike({Factor{rule_->sizes[partner], axes}});
    if (layout.factors().size() > 1 || alike.axes() != axes) return;
    factors_[partner] = alike;
  }
  factors_[factor] = std::move(layout);
  used_.insert(used_.end(), axes.begin(), axes.end());
}

DimLayout Assignment::LayoutOf(const DimFactors& dim) const {
  if (dim.size() == 1) return factors_[dim[0]];
  absl::InlinedVector<DimLayout, 3> parts;
  for (int factor : dim) parts.push_back(factors_[factor]);
  return DimLayout::Join(parts);
}

Sharding Assignment::ShardingOf(const Mesh& mesh, const TensorFactors& tensor) const {
  Sharding sharding{mesh};
  sharding.dims.reserve(tensor.size());
  for (const DimFactors& dim : tensor) sharding.dims.push_back(LayoutOf(dim));
  return sharding;
}

Sharding Assignment::Operand(const Mesh& mesh, int index) const {
  return ShardingOf(mesh, rule_->operands[index]);
}

Sharding Assignment::Result(const Mesh& mesh) const {
  Axes partial;
  proto::Reduction reduction = proto::SUM;
  for (size_t f = 0; f < factors_.size(); ++f) {
    if (rule_->kinds[f] != FactorKind::kSum && rule_->kinds[f] != FactorKind::kMax) continue;
    for (const AxisRef& ref : factors_[f].axes()) partial.push_back(ref);
    if (rule_->kinds[f] == FactorKind::kMax) reduction = proto::MAX;
  }
  Sharding result = ShardingOf(mesh, rule_->result);
  return partial.empty() ? result : result.WithPartial(std::move(partial), reduction);
}

}  // namespace apcc
