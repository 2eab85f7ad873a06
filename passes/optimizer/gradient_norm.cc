#include "passes/optimizer/gradient_norm.h"

#include <bit>
#include <limits>

#include "absl/strings/str_cat.h"
#include "ir/plan/training_names.h"
#include "passes/optimizer/loss_scale.h"

namespace apcc {
namespace {

// What torch.nn.utils.clip_grad_norm_ adds to the norm.
constexpr double kNormEpsilon = 1e-6;

Value Sum(Builder& b, TensorType type, ArrayRef<Value> terms) {
  if (terms.empty()) return b.Splat(type, 0);
  return terms.size() == 1 ? terms.front() : b.Create<SumOp>(type, terms);
}

// Both directions follow a binary tree whose root is the first mesh, so that no mesh sends more
// than a logarithmic number of messages.
Value SumOnFirst(Builder& b, SmallVector<Value> terms) {
  for (size_t gap = 1; gap < terms.size(); gap *= 2) {
    for (size_t i = 0; i + gap < terms.size(); i += 2 * gap) {
      terms[i] = b.Add(terms[i], b.Reshard(terms[i + gap], TypeOf(terms[i])));
    }
  }
  return terms.front();
}

SmallVector<Value> CopyFromFirst(Builder& b, Value value, ArrayRef<TrainedMesh> meshes) {
  SmallVector<Value> copies(meshes.size(), value);
  for (size_t gap = std::bit_floor(meshes.size()); gap > 0; gap /= 2) {
    for (size_t i = 0; i + gap < meshes.size(); i += 2 * gap) {
      copies[i + gap] = b.Reshard(copies[i], meshes[i + gap].scalar);
    }
  }
  return copies;
}

}  // namespace

SumOfSquares::SumOfSquares(const TrainedMesh& mesh) : mesh_(mesh) {
  const bool is_wide = llvm::any_of(
      mesh.gradients, [](GradientOp op) { return ElementTypeOf(op.getValue()) == proto::F64; });
  type_ = WithElementType(mesh.scalar, is_wide ? proto::F64 : proto::F32);
}

void SumOfSquares::Add(Builder& b, Value gradient) {
  if (IsSplatOf(gradient, 0) || TypeOf(gradient).getNumElements() == 0) return;
  const Sharding* sharding = FindSharding(TypeOf(gradient));
  Axes split = sharding != nullptr ? sharding->SplitAxes() : Axes();
  llvm::sort(split);
  auto* terms = llvm::find_if(terms_, [&](const Terms& other) { return other.split == split; });
  if (terms == terms_.end()) terms = &terms_.emplace_back(Terms{split});
  gradient = b.Convert(gradient, ElementTypeOf(type_));
  terms->values.push_back(
      b.Reduce(proto::SUM, b.Mul(gradient, gradient), OtherDims(RankOf(gradient), {})));
}

Value SumOfSquares::Total(Builder& b) const {
  SmallVector<Value> all;
  for (const Terms& terms : terms_) llvm::append_range(all, terms.values);
  return b.Convert(Sum(b, type_, all), proto::F64);
}

void SumOfSquares::Output(Builder& b, bool reduces) const {
  const std::string name = absl::StrCat(plan::kSquaresPrefix, mesh_.name);
  if (reduces || terms_.empty()) {
    Value total = Total(b);
    // Only this keeps a total that needs no conversion from staying partial.
    if (FindSharding(type_) != nullptr) total = b.Create<ReshardOp>(mesh_.scalar, total);
    return OutputStatistic(b, name, total);
  }
  for (auto [i, terms] : llvm::enumerate(terms_)) {
    OutputStatistic(b, absl::StrCat(name, ":", i), Sum(b, type_, terms.values));
  }
}

std::vector<Verdict> JudgeGradients(Builder& b, const proto::Optimizer& settings,
                                    ArrayRef<TrainedMesh> meshes, Value scale) {
  SmallVector<Value> totals;
  for (const TrainedMesh& mesh : meshes) {
    SumOfSquares squares(mesh);
    for (GradientOp op : mesh.gradients) {
      Builder named(b.ops(), op.getLoc());
      squares.Add(named, op.getValue());
    }
    totals.push_back(squares.Total(b));
  }
  Value total = SumOnFirst(b, std::move(totals));
  if (scale) total = b.Div(b.Div(total, scale), scale);
  Value factor = b.SplatLike(total, 1);
  if (settings.has_clip_norm()) {
    Value norm = b.Map(proto::SQRT, total);
    factor =
        b.Map(proto::MINIMUM, {b.Div(settings.clip_norm(), b.Add(norm, kNormEpsilon)), factor});
  }
  if (scale) {
    Value is_finite =
        b.Map(proto::LESS, {total, b.SplatLike(total, std::numeric_limits<double>::infinity())});
    // A negative factor stands for an overflow, so that one message tells a mesh all.
    factor = b.Select(is_finite, b.Div(factor, scale), b.SplatLike(total, -1));
    UpdateLossScale(b, settings, scale, is_finite);
  }
  OutputStatistic(b, absl::StrCat(plan::kSquaresPrefix, meshes.front().name), total);

  std::vector<Verdict> verdicts;
  for (Value copy : CopyFromFirst(b, factor, meshes)) {
    verdicts.push_back(
        {copy, scale ? b.Map(proto::LESS_EQUAL, {b.SplatLike(copy, 0), copy}) : Value()});
  }
  return verdicts;
}

}  // namespace apcc
