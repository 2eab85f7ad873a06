#include "passes/recognize/attention.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "llvm/ADT/SetVector.h"
#include "passes/recognize/attention_labels.h"
#include "passes/recognize/masks.h"
#include "passes/recognize/movement.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

// Far more ops than any spelling has between a product and its softmax.
constexpr size_t kFarthest = 48;

absl::Status Because(Operation* op, std::string_view what) {
  return absl::UnimplementedError(absl::StrCat("'", SourceNameOf(op->getLoc()).name, "' ", what));
}

// The nearest einsum that gives or takes `start`'s elements, at their number.
EinsumOp NearestProduct(Operation* start, bool forward) {
  const int64_t count = TypeOf(start->getResult(0)).getNumElements();
  llvm::SetVector<Operation*> seen;
  seen.insert(start);
  for (size_t i = 0; i < std::min(seen.size(), kFarthest); ++i) {
    Operation* op = seen[i];
    if (op->getNumResults() != 1) continue;
    const bool same_count = TypeOf(op->getResult(0)).getNumElements() == count;
    if (auto einsum = llvm::dyn_cast<EinsumOp>(op); einsum && (forward || same_count))
      return einsum;
    if (!same_count) continue;
    if (forward) {
      seen.insert(op->user_begin(), op->user_end());
    } else {
      for (Value operand : op->getOperands()) seen.insert(operand.getDefiningOp());
    }
  }
  return nullptr;
}

// Whether the op only regroups the batch, or changes between float types.
bool KeepsMatrices(Operation* op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1) return false;
  Value input = op->getOperand(0);
  if (llvm::isa<ReshapeOp>(op)) {
    return ShapeOf(input).take_back(2) == ShapeOf(op->getResult(0)).take_back(2);
  }
  auto map = llvm::dyn_cast<MapOp>(op);
  auto is_short_float = [](Value v) {
    return IsFloat(ElementTypeOf(v)) && ElementTypeOf(v) != proto::F64;
  };
  return map && map.getFunction() == proto::CONVERT && is_short_float(input) && is_short_float(map);
}

absl::Status CheckUnseen(Operation* op) {
  if (op->hasAttr(kAnnotationAttr) || llvm::isa<ConstraintOp>(op))
    return Because(op, "is annotated");
  if (op->getNumResults() == 1 && op->hasOneUse()) return absl::OkStatus();
  return Because(op, "is also read elsewhere");
}

// Whether a dense operand is a mask that each step must make, and not a learned or given one.
bool IsMadeMask(Value value) {
  Operation* maker = Unmoved(value).getDefiningOp();
  if (llvm::isa<MapOp>(maker) && maker->getNumOperands() == 1) {
    maker = Unmoved(maker->getOperand(0)).getDefiningOp();
  }
  if (!IsDenseMatrix(value) || maker->getNumOperands() == 0) return false;
  llvm::SetVector<Operation*> seen;
  seen.insert(value.getDefiningOp());
  for (size_t i = 0; i < seen.size(); ++i) {
    if (llvm::isa<StateOp>(seen[i])) return false;
    for (Value operand : seen[i]->getOperands()) seen.insert(operand.getDefiningOp());
  }
  return true;
}

class Matcher {
 public:
  // `first` multiplies queries and keys, and `second` weights and values.
  Matcher(EinsumOp first, SoftmaxOp softmax, EinsumOp second)
      : first_(first), softmax_(softmax), second_(second), b_(second), terms_(b_) {
    SourceName source = SourceNameOf(softmax.getLoc());
    source.value = SourceNameOf(second.getLoc()).value;
    b_.set_location(MakeLocation(softmax.getContext(), source));
  }

  absl::Status Fuse() {
    if (softmax_.getDim() != RankOf(softmax_) - 1) {
      return Because(softmax_, "is not over the last dimension");
    }
    ABSL_RETURN_IF_ERROR(ReadScores());
    ABSL_RETURN_IF_ERROR(ReadQueriesAndKeys());
    ABSL_RETURN_IF_ERROR(ReadWeights());
    ABSL_RETURN_IF_ERROR(ReadValues());
    return Build();
  }

  bool HasMadeMask() {
    return llvm::any_of(llvm::concat<Value>(terms_.biases, terms_.masks), IsMadeMask);
  }

 private:
  // With the softmax's batch dimensions before its own last `count`.
  Value InBatch(Value value, size_t count) {
    SmallVector<int64_t> shape(ShapeOf(softmax_).drop_back(2));
    llvm::append_range(shape, ShapeOf(value).take_back(count));
    return b_.Reshape(value, shape);
  }

  // The operand through which the scores arrive.
  std::optional<unsigned> FindScores(Operation* op) {
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      Operation* source = operand.get().getDefiningOp();
      if (TypeOf(operand.get()).getNumElements() == softmax_.getType().getNumElements() &&
          NearestProduct(source, /*forward=*/false) == first_) {
        return operand.getOperandNumber();
      }
    }
    return std::nullopt;
  }

  // Takes in what one op does to the scores.
  bool ReadTerm(Operation* op, unsigned scores) {
    if (KeepsMatrices(op)) return true;
    if (const auto scaling = AsScaling(op)) {
      scale_ *= scaling->second;
      return true;
    }
    auto map = llvm::dyn_cast<MapOp>(op);
    if (map && map.getFunction() == proto::ADD) {
      terms_.Add(InBatch(op->getOperand(1 - scores), 2), scale_);
      return true;
    }
    if (!map || map.getFunction() != proto::SELECT || scores == 0) return false;
    const std::optional<HostTensor> fill = SplatValue(op->getOperand(3 - scores));
    return fill &&
           terms_.Replace(InBatch(op->getOperand(0), 2), scores == 1, fill->floats[0] * scale_);
  }

  absl::Status ReadScores() {
    for (Operation* op = softmax_.getInput().getDefiningOp(); op != first_;) {
      ABSL_RETURN_IF_ERROR(CheckUnseen(op));
      const std::optional<unsigned> scores = FindScores(op);
      if (!scores || !ReadTerm(op, *scores)) {
        return Because(op, "changes the scores, and is no scale, bias or mask that can be fused");
      }
      op = op->getOperand(*scores).getDefiningOp();
    }
    return CheckUnseen(first_);
  }

  absl::Status ReadQueriesAndKeys() {
    const auto terms = first_.getTerms();
    const llvm::StringRef scores = terms[2];
    std::string summed;
    llvm::copy_if(terms[0], std::back_inserter(summed),
                  [&](char c) { return !scores.contains(c); });
    const char query = scores[scores.size() - 2];
    const int side = terms[0].contains(query) ? 0 : 1;
    if (summed.size() != 1 || terms[1 - side].contains(query) ||
        terms[side].contains(scores.back())) {
      return Because(first_, "is no plain product of queries and keys");
    }
    for (const int i : {0, 1}) {
      const int operand = i == 0 ? side : 1 - side;
      const size_t d = scores.size() - 2 + i;
      SmallVector<int64_t> shape(ShapeOf(first_).drop_back(2));
      shape.append({ShapeOf(first_)[d], ShapeOf(first_.getLhs())[terms[0].find(summed)]});
      Value matrices = Arranged(b_, first_.getOperand(operand), terms[operand],
                                scores.drop_back(2).str() + scores[d] + summed, shape);
      inputs_.push_back({InBatch(matrices, 2), i == 0 ? "qd" : "kd"});
    }
    return absl::OkStatus();
  }

  absl::Status ReadWeights() {
    for (Operation* op = softmax_; op != second_; op = *op->user_begin()) {
      ABSL_RETURN_IF_ERROR(CheckUnseen(op));
      weights_ = op->getResult(0);
      if (llvm::isa<DropoutOp>(op) && !dropout_) {
        dropout_ = llvm::cast<DropoutOp>(op);
      } else if (op != softmax_ && !KeepsMatrices(op)) {
        return Because(op, "changes the weights, and is no dropout");
      }
    }
    return second_->hasAttr(kAnnotationAttr) ? Because(second_, "is annotated") : absl::OkStatus();
  }

  absl::Status ReadValues() {
    const auto terms = second_.getTerms();
    const int side = second_.getLhs() == weights_ ? 0 : 1;
    const llvm::StringRef weights = terms[side];
    const llvm::StringRef values = terms[1 - side];
    std::string width;
    llvm::copy_if(values, std::back_inserter(width), [&](char c) { return !weights.contains(c); });
    result_labels_ = weights.drop_back().str() + width;
    if (width.size() != 1 || values.contains(weights[weights.size() - 2]) ||
        !std::ranges::is_permutation(result_labels_, terms[2]) ||
        ElementTypeOf(second_.getType()) != ElementTypeOf(first_.getType())) {
      return Because(second_, "is no plain product of weights and values");
    }
    Value matrices = second_.getOperand(1 - side);
    SmallVector<int64_t> shape(ShapeOf(weights_).drop_back(2));
    shape.append({ShapeOf(weights_).back(), ShapeOf(matrices)[values.find(width)]});
    matrices =
        Arranged(b_, matrices, values, weights.drop_back(2).str() + weights.back() + width, shape);
    inputs_.push_back({InBatch(matrices, 2), "ke"});
    if (ShapeOf(inputs_[0].value).back() > 1 && shape.back() > 1) return absl::OkStatus();
    return Because(softmax_, "has heads of width 1");
  }

  absl::Status Build() {
    for (Value term : llvm::concat<Value>(terms_.biases, terms_.masks, terms_.compared)) {
      inputs_.push_back({term, "qk"});
    }
    if (dropout_) inputs_.push_back({InBatch(dropout_.getRowKeys(), 1), "q"});
    std::optional<LabelledInputs> labelled = LabelInputs(b_, inputs_);
    if (!labelled) return Because(softmax_, "has too many dimensions");

    // The result is written in the order that its users want, where the labels can say so.
    const llvm::StringRef wanted = second_.getTerms()[2];
    const bool direct =
        ShapeOf(weights_) == ShapeOf(softmax_) && wanted.back() == result_labels_.back();
    std::vector<std::string> by_dim = labelled->batch;
    by_dim.insert(by_dim.end(), {"q", "e"});
    std::string result;
    for (size_t d = 0; d < by_dim.size(); ++d) {
      result += by_dim[direct ? result_labels_.find(wanted[d]) : d];
    }

    mlir::OpBuilder& ops = b_.ops();
    const auto spec = AttentionAttr::get(
        ops.getContext(), absl::StrCat(absl::StrJoin(labelled->terms, ","), "->", result),
        ops.getF64FloatAttr(scale_ * labelled->scale), static_cast<int>(terms_.biases.size()),
        static_cast<int>(terms_.masks.size()), ops.getDenseI32ArrayAttr(terms_.comparisons),
        ops.getF64FloatAttr(terms_.hidden.value_or(-std::numeric_limits<double>::infinity())),
        terms_.hidden_replaces, softmax_.getZeroIfAllHidden(),
        dropout_ ? dropout_.getRatioAttr() : ops.getF64FloatAttr(0));
    Value attention = b_.Attention(spec, labelled->values);
    SmallVector<int64_t> shape(ShapeOf(weights_));
    shape.back() = ShapeOf(attention).back();
    second_.replaceAllUsesWith(
        direct ? b_.Reshape(attention, ShapeOf(second_))
               : Arranged(b_, b_.Reshape(attention, shape), result_labels_, wanted, {}));
    return absl::OkStatus();
  }

  EinsumOp first_;
  SoftmaxOp softmax_;
  EinsumOp second_;
  Builder b_;
  ScoreTerms terms_;
  double scale_ = 1;
  DropoutOp dropout_;
  // As the second product reads them.
  Value weights_;
  // The second product's labels, in the order of the batch, the queries and the width.
  std::string result_labels_;
  SmallVector<AttentionInput> inputs_;
};

}  // namespace

std::string FuseAttention(SoftmaxOp softmax) {
  // With one query or one key, the scores are no larger than the operands.
  if (RankOf(softmax) < 2 || TypeOf(softmax).getNumElements() == 0 ||
      llvm::is_contained(ShapeOf(softmax).take_back(2), 1)) {
    return "";
  }
  EinsumOp first = NearestProduct(softmax, /*forward=*/false);
  EinsumOp second = NearestProduct(softmax, /*forward=*/true);
  if (!first || !second) return "";
  // A product with a matrix of weights is a linear layer, such as a classifier's or a router's.
  Value keys = RootOf(first.getRhs());
  while (auto constraint = keys.getDefiningOp<ConstraintOp>()) keys = RootOf(constraint.getInput());
  if (keys.getDefiningOp<StateOp>() && RankOf(keys) <= 2) return "";
  Matcher matcher(first, softmax, second);
  if (const absl::Status status = matcher.Fuse(); !status.ok()) {
    return absl::StrCat("runs decomposed, and holds all its scores: ", status.message());
  }
  if (!matcher.HasMadeMask()) return "";
  return "is fused, but holds a dense mask: it is no conjunction of comparisons and vectors";
}

}  // namespace apcc
