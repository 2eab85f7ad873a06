#include "passes/microbatch/place.h"

#include <algorithm>

namespace apcc::microbatch {
namespace {

// A batch within one of several row-major parts, such as a tensor's dimensions.
struct Spot {
  int64_t part;
  int64_t inner;
};

// Finds the part that holds all of `size` examples, which are `stride` apart.
std::optional<Spot> FindPart(ArrayRef<int64_t> parts, int64_t size, int64_t stride) {
  for (int64_t part = std::ssize(parts) - 1; part >= 0 && parts[part] > 0; --part) {
    if (parts[part] % (size * stride) == 0) return Spot{part, stride};
    if (stride % parts[part] != 0) break;
    stride /= parts[part];
  }
  return std::nullopt;
}

// A reshape's own factors are common divisors, which may cut across a batch that stays in one
// piece.
std::optional<Place> Reshaped(Value from, const Place& place, Value to) {
  const int64_t stride = place.inner * ElementCount(ShapeOf(from).drop_front(place.dim + 1));
  const std::optional<Spot> spot =
      stride > 0 ? FindPart(ShapeOf(to), place.size, stride) : std::nullopt;
  if (!spot) return std::nullopt;
  return Place{spot->part, ShapeOf(to)[spot->part] / (place.size * spot->inner), place.size,
               spot->inner};
}

Passage ThroughReshape(std::optional<Place> operand, std::optional<Place> result) {
  return {operand && result ? FactorKind::kParallel : FactorKind::kWhole, {operand}, result};
}

FactorRule RuleOf(Operation* op) {
  if (auto computation = llvm::dyn_cast<Computation>(op)) return computation.getFactorRule();
  return FactorRule::Elementwise(ShapeOf(op->getResult(0)), static_cast<int>(op->getNumOperands()));
}

// `inner` is that of the batch within the factor.
std::optional<Place> PlaceOf(const FactorRule& rule, const TensorFactors& tensor, int factor,
                             int64_t size, int64_t inner) {
  for (auto [dim, factors] : llvm::enumerate(tensor)) {
    const auto* found = llvm::find(factors, factor);
    if (found == factors.end()) continue;
    Place place{static_cast<int64_t>(dim), rule.sizes[factor] / (size * inner), size, inner};
    for (const auto* other = factors.begin(); other != factors.end(); ++other) {
      if (other != found) (other < found ? place.outer : place.inner) *= rule.sizes[*other];
    }
    return place;
  }
  return std::nullopt;
}

// A rule says what ranks can share. They exchange statistics within a composite, and know which
// rows of a table they hold. Micro-batches do neither.
FactorKind KindFor(Operation* op, FactorKind kind, const Passage& passage) {
  if (kind == FactorKind::kSum || kind == FactorKind::kMax) {
    return llvm::isa<ReduceOp, EinsumOp, ScatterAddOp, ScatterMaxOp>(op) ? kind
                                                                         : FactorKind::kWhole;
  }
  if (kind != FactorKind::kParallel || !passage.result) return FactorKind::kWhole;
  const int64_t dim = passage.result->dim;
  auto softmax = llvm::dyn_cast<SoftmaxOp>(op);
  auto normalize = llvm::dyn_cast<NormalizeOp>(op);
  const bool takes_statistics = (softmax && softmax.getDim() == dim) ||
                                (normalize && llvm::is_contained(normalize.getDims(), dim));
  const bool goes_by_position =
      !llvm::isa<BroadcastOp>(op) &&
      llvm::none_of(passage.operands, [](const auto& place) { return place.has_value(); });
  return takes_statistics || goes_by_position ? FactorKind::kWhole : kind;
}

// `known` is the tensor of the rule in which the batch is at `place`.
Passage Through(Operation* op, const FactorRule& rule, const TensorFactors& known,
                const Place& place) {
  Passage passage;
  passage.operands.resize(op->getNumOperands());
  SmallVector<int64_t, 2> sizes;
  for (int factor : known[place.dim]) sizes.push_back(rule.sizes[factor]);
  const std::optional<Spot> spot = FindPart(sizes, place.size, place.inner);
  if (!spot) return passage;
  const int factor = known[place.dim][spot->part];
  for (auto [operand, tensor] : llvm::zip(passage.operands, rule.operands)) {
    operand = PlaceOf(rule, tensor, factor, place.size, spot->inner);
  }
  passage.result = PlaceOf(rule, rule.result, factor, place.size, spot->inner);
  passage.kind = KindFor(op, rule.kinds[factor], passage);
  return passage;
}

}  // namespace

TensorType NarrowType(Value value, const Place& place, int64_t count) {
  SmallVector<int64_t> shape(ShapeOf(value));
  shape[place.dim] = place.narrow_length(count);
  return TypeOf(value).clone(shape);
}

Passage FollowOperand(mlir::OpOperand& operand, const Place& place) {
  Operation* op = operand.getOwner();
  if (llvm::isa<ReshapeOp>(op)) {
    return ThroughReshape(place, Reshaped(operand.get(), place, op->getResult(0)));
  }
  const FactorRule rule = RuleOf(op);
  return Through(op, rule, rule.operands[operand.getOperandNumber()], place);
}

Passage FollowResult(Operation* op, const Place& place) {
  if (llvm::isa<ReshapeOp>(op)) {
    return ThroughReshape(Reshaped(op->getResult(0), place, op->getOperand(0)), place);
  }
  const FactorRule rule = RuleOf(op);
  return Through(op, rule, rule.result, place);
}

std::optional<Place> PartThatPasses(mlir::OpOperand& operand, const Place& place) {
  const FactorRule rule = RuleOf(operand.getOwner());
  std::optional<Place> best;
  const int64_t batch_end = place.size * place.inner;
  int64_t stride = 1;
  for (int factor : llvm::reverse(rule.operands[operand.getOperandNumber()][place.dim])) {
    const int64_t begin = std::max(stride, place.inner);
    stride *= rule.sizes[factor];
    const int64_t end = std::min(stride, batch_end);
    if (end <= begin || end % begin != 0 || begin % place.inner != 0 || batch_end % end != 0)
      continue;
    const Place part{place.dim, place.length() / end, end / begin, begin};
    if (part.size < place.size && (!best || part.size >= best->size) &&
        FollowOperand(operand, part).kind == FactorKind::kParallel) {
      best = part;
    }
  }
  return best;
}

}  // namespace apcc::microbatch
