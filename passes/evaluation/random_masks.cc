#include "passes/evaluation/random_masks.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

// A chance and its inverse may each have been rounded to 16 bits.
constexpr double kTolerance = 0.01;

// Each element is uniform between the two values. Or, with a `chance`, it is `high` that often and
// else `low`.
struct Draw {
  double low = 0;
  double high = 1;
  std::optional<double> chance;

  Draw Times(double factor) const { return {low * factor, high * factor, chance}; }
  Draw Plus(double term) const { return {low + term, high + term, chance}; }
};

std::optional<double> NumberIn(Value value) {
  const std::optional<HostTensor> splat = SplatValue(value);
  return splat ? std::optional(splat->AsDouble(0)) : std::nullopt;
}

// Whether the op's elements are its operand's, but for rounding.
bool KeepsElements(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map) return IsView(op) || llvm::isa<ReshardOp, StopGradientOp>(op);
  return map.getFunction() == proto::CONVERT && IsFloat(ElementTypeOf(map.getType()));
}

std::optional<Draw> MaskOfThoseBelow(const Draw& uniform, double limit) {
  if (uniform.chance || uniform.low == uniform.high) return std::nullopt;
  const double share =
      (limit - std::min(uniform.low, uniform.high)) / std::abs(uniform.high - uniform.low);
  return Draw{.chance = std::clamp(share, 0.0, 1.0)};
}

std::optional<Draw> Inverted(const std::optional<Draw>& mask) {
  return mask ? std::optional(mask->Times(-1).Plus(1)) : std::nullopt;
}

std::optional<Draw> Unary(proto::ScalarFunction function, const Draw& draw) {
  if (function == proto::NOT) return Inverted(draw);
  if (function == proto::CONVERT && draw.chance && draw.low + draw.high == 1 &&
      draw.low * draw.high == 0) {
    return draw;
  }
  if (function == proto::FLOOR && draw.low >= 0 && draw.high > draw.low && draw.high <= 2) {
    return Inverted(MaskOfThoseBelow(draw, 1));
  }
  return std::nullopt;
}

std::optional<Draw> Binary(proto::ScalarFunction function, const Draw& draw, double number,
                           bool is_number_first) {
  switch (function) {
    case proto::ADD:
      return draw.Plus(number);
    case proto::SUB:
      return is_number_first ? draw.Times(-1).Plus(number) : draw.Plus(-number);
    case proto::MUL:
      return draw.Times(number);
    case proto::DIV:
      return is_number_first ? std::nullopt : std::optional(draw.Times(1 / number));
    case proto::SHIFT_RIGHT:
      return is_number_first ? std::nullopt : std::optional(draw.Times(std::exp2(-number)));
    case proto::LESS:
    case proto::LESS_EQUAL: {
      const std::optional<Draw> below = MaskOfThoseBelow(draw, number);
      return is_number_first ? Inverted(below) : below;
    }
    default:
      return std::nullopt;
  }
}

// A constant operand by which an op multiplies or divides, and the factor that this comes to.
struct Scaling {
  mlir::OpOperand* constant = nullptr;
  double factor = 1;
};

std::optional<Scaling> ScalingBy(Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map || (map.getFunction() != proto::MUL && map.getFunction() != proto::DIV)) return {};
  const bool divides = map.getFunction() == proto::DIV;
  for (mlir::OpOperand& operand : op->getOpOperands().drop_front(divides ? 1 : 0)) {
    if (const std::optional<double> number = NumberIn(operand.get())) {
      return Scaling{&operand, divides ? 1 / *number : *number};
    }
  }
  return std::nullopt;
}

// These two find a scaling that affects nothing but the masked value.
std::optional<Scaling> ScalingBefore(Value value) {
  while (value.hasOneUse() && KeepsElements(value.getDefiningOp())) {
    value = value.getDefiningOp()->getOperand(0);
  }
  return value.hasOneUse() ? ScalingBy(value.getDefiningOp()) : std::nullopt;
}

std::optional<Scaling> ScalingAfter(Operation* op) {
  while (op->hasOneUse() && KeepsElements(*op->user_begin())) op = *op->user_begin();
  return op->hasOneUse() ? ScalingBy(*op->user_begin()) : std::nullopt;
}

void Fill(mlir::OpOperand& operand, double number) {
  operand.set(Builder(operand.getOwner()).SplatLike(operand.get(), number));
}

// `op` gives `kept` times a mask whose mean is `mean`. Takes the scaling out that makes up for the
// mask, and tells whether that is done: the mask may have been scaled itself.
bool UndoScaling(MapOp op, Value kept, double mean) {
  const auto error = [&](const Scaling& scaling) { return std::abs(mean * scaling.factor - 1); };
  Scaling best;
  for (const std::optional<Scaling>& other : {ScalingBefore(kept), ScalingAfter(op)}) {
    if (other && error(*other) < error(best)) best = *other;
  }
  if (!(error(best) < kTolerance)) return false;
  if (best.constant != nullptr) Fill(*best.constant, 1);
  return true;
}

class MaskFinder {
 public:
  void Visit(Operation* op) {
    if (op->getNumResults() != 1) return;
    if (const std::optional<Draw> draw = DrawOf(op)) {
      draws_[op->getResult(0)] = *draw;
    } else if (auto map = llvm::dyn_cast<MapOp>(op)) {
      if (map.getFunction() == proto::MUL) SwitchOffProduct(map);
      if (map.getFunction() == proto::SELECT) SwitchOffSelection(map);
    }
  }

 private:
  std::optional<Draw> Known(Value value) const {
    const auto found = draws_.find(value);
    return found == draws_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Draw> DrawOf(Operation* op) const {
    if (KeepsElements(op)) return Known(op->getOperand(0));
    auto map = llvm::dyn_cast<MapOp>(op);
    if (!map || op->getNumOperands() > 2) return std::nullopt;
    if (map.getFunction() == proto::RANDOM) return Draw{.high = 0x1p63};
    for (unsigned i = 0; i < op->getNumOperands(); ++i) {
      const std::optional<Draw> draw = Known(op->getOperand(i));
      if (!draw) continue;
      if (op->getNumOperands() == 1) return Unary(map.getFunction(), *draw);
      const std::optional<double> number = NumberIn(op->getOperand(1 - i));
      if (number) return Binary(map.getFunction(), *draw, *number, /*is_number_first=*/i == 1);
    }
    return std::nullopt;
  }

  // The mean of a value that is either 0 or one other number.
  std::optional<double> MeanOfMask(Value value) const {
    const std::optional<Draw> draw = Known(value);
    if (!draw || !draw->chance || draw->low * draw->high != 0) return std::nullopt;
    return draw->high * *draw->chance + draw->low * (1 - *draw->chance);
  }

  void SwitchOffProduct(MapOp op) const {
    for (const unsigned i : {0, 1}) {
      const std::optional<double> mean = MeanOfMask(op.getOperand(i));
      if (mean && UndoScaling(op, op.getOperand(1 - i), *mean)) return Fill(op->getOpOperand(i), 1);
    }
  }

  void SwitchOffSelection(MapOp op) const {
    const std::optional<double> mean = MeanOfMask(op.getOperand(0));
    if (!mean) return;
    if (IsSplatOf(op.getOperand(2), 0) && UndoScaling(op, op.getOperand(1), *mean)) {
      Fill(op->getOpOperand(0), 1);
    } else if (IsSplatOf(op.getOperand(1), 0) && UndoScaling(op, op.getOperand(2), 1 - *mean)) {
      Fill(op->getOpOperand(0), 0);
    }
  }

  llvm::DenseMap<Value, Draw> draws_;
};

}  // namespace

void KeepAllThatMasksDrop(ProgramOp program) {
  MaskFinder finder;
  for (Operation& op : *program.getBody()) finder.Visit(&op);
}

}  // namespace apcc
