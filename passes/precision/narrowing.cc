#include "passes/precision/narrowing.h"

#include <cmath>

#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/precision/needs.h"
#include "passes/precision/parameters.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"

namespace apcc {
namespace {

// A constant from here on may be a mask's stand-in for infinity.
constexpr double kMaskMagnitude = 1e4;

// Whether the op gives the same in any type that holds its operands.
bool IsLossless(Operation* op) {
  if (auto window = llvm::dyn_cast<WindowOp>(op)) {
    return window.getKind() == proto::MAX_POOL || window.getKind() == proto::MAX_POOL_TAP;
  }
  return OnlyMoves(op) || llvm::isa<TopKOp>(op) ||
         IsMap(op, {proto::SELECT, proto::MAXIMUM, proto::MINIMUM, proto::EQUAL, proto::NOT_EQUAL,
                    proto::LESS, proto::LESS_EQUAL});
}

// Its 16-bit kernel sums in f32, and rounds once.
bool RoundsOnce(Operation* op) {
  return llvm::isa<WindowOp, ScatterAddOp, ScanOp>(op) || IsMap(op, proto::ADD);
}

bool HoldsMask(ConstantOp constant) {
  const std::optional<HostTensor> splat = SplatValue(constant);
  return llvm::any_of((splat ? *splat : ValuesOf(constant)).floats,
                      [](double x) { return std::isfinite(x) && std::abs(x) >= kMaskMagnitude; });
}

// What is known of a value from the ops before it.
struct Origin {
  // It depends on a parameter or a float input.
  bool learned = false;
  // It comes from a 16-bit value, with no reduction in between.
  bool activation = false;
  // It may hold a mask's huge number, which would round to infinity.
  bool masked = false;
  // The one full-size tensor from which the backward pass could compute it again, if any.
  Value source;
};

class Narrower {
 public:
  Narrower(ProgramOp program, ElementType half) : half_(half), needs_(FindNeeds(program)) {}

  void Visit(Operation* op) {
    if (op->getNumResults() != 1) return SetOperands(op, /*narrow=*/false);
    Value result = op->getResult(0);
    const Needs needs = needs_.lookup(result);
    const bool is_f32 = ElementTypeOf(result) == proto::F32;
    Origin origin = OriginOf(op);
    if (is_f32 && IsWeight(op) && WantsHalf(result, needs)) {
      return MarkNarrow(ReadInHalf(llvm::cast<StateOp>(op), half_));
    }
    // A frozen parameter's constraint has been narrowed with it.
    if (narrow_.contains(result)) return;
    const bool narrow = RunsNarrow(op, origin, needs);
    SetOperands(op, narrow);
    if (narrow && is_f32) {
      result.setType(WithElementType(TypeOf(result), half_));
      return MarkNarrow(result);
    }
    if (is_f32 && !OnlyMoves(op) && origin.activation && !origin.masked && needs.MayRound() &&
        (needs.stored || origin.source == result)) {
      Value rounded = Narrowed(result);
      result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
      return MarkNarrow(rounded);
    }
    origins_[result] = origin;
  }

  bool changed() const { return !narrow_.empty(); }

 private:
  // Scales and other vectors that no product reads stay in f32.
  static bool WantsHalf(Value parameter, const Needs& needs) {
    const bool is_matrix = llvm::count_if(ShapeOf(parameter), [](int64_t n) { return n > 1; }) > 1;
    return needs.factor || ((is_matrix || needs.table) && !needs.exact);
  }

  void MarkNarrow(Value value) {
    narrow_.insert(value);
    const bool repeats = llvm::isa<BroadcastOp>(value.getDefiningOp());
    origins_[value] = {.learned = true, .activation = true, .source = repeats ? Value() : value};
  }

  Origin OriginOf(Operation* op) const {
    Value result = op->getResult(0);
    if (auto constant = llvm::dyn_cast<ConstantOp>(op)) {
      return {.masked = HoldsMask(constant), .source = SplatValue(result) ? Value() : result};
    }
    Origin origin{.learned =
                      IsWeight(op) || (llvm::isa<InputOp>(op) && IsFloat(ElementTypeOf(result)))};
    bool recomputable = IsPointwise(op) || llvm::isa<ReshapeOp, StopGradientOp>(op);
    const bool passes_mask =
        OnlyMoves(op) || IsMap(op, {proto::SELECT, proto::ADD, proto::SUB, proto::MUL, proto::NEG});
    for (Value operand : op->getOperands()) {
      const Origin from = origins_.lookup(operand);
      if (IsFloat(ElementTypeOf(operand))) {
        origin.learned |= from.learned;
        origin.activation |= from.activation && !llvm::isa<ReduceOp, LogSumExpOp>(op);
        origin.masked |= from.masked && passes_mask;
      }
      // Dropout's keys are smaller than its result.
      if (!from.source || (IsPointwise(op) && ShapeOf(operand) != ShapeOf(result))) continue;
      recomputable &= !origin.source || origin.source == from.source;
      origin.source = from.source;
    }
    if (!recomputable) origin.source = llvm::isa<BroadcastOp>(op) ? Value() : result;
    return origin;
  }

  bool FitsHalf(Value value) const {
    if (narrow_.contains(value) || !IsFloat(ElementTypeOf(value))) return true;
    const std::optional<HostTensor> splat = SplatValue(value);
    uint16_t bits = 0;
    if (splat) StoreDouble(half_, splat->AsDouble(0), &bits);
    return splat && LoadDouble(half_, &bits) == splat->AsDouble(0);
  }

  bool RunsNarrow(Operation* op, const Origin& origin, const Needs& needs) const {
    if (IsContraction(op)) {
      return origin.learned && ElementTypeOf(op->getResult(0)) == proto::F32 &&
             !IsExactOuterProduct(op, needs);
    }
    if (llvm::none_of(op->getOperands(), [&](Value v) { return narrow_.contains(v); }))
      return false;
    const bool may_round = needs.MayRound() && !origin.masked;
    if (may_round && llvm::isa<ConcatOp>(op)) return true;
    return (IsLossless(op) || (may_round && RoundsOnce(op))) &&
           llvm::all_of(op->getOperands(), [&](Value v) { return FitsHalf(v); });
  }

  void SetOperands(Operation* op, bool narrow) {
    // An attention's biases may have any type.
    for (mlir::OpOperand& operand :
         narrow&& IsContraction(op) ? FactorsOf(op) : op->getOpOperands()) {
      Value value = operand.get();
      if (narrow && ElementTypeOf(value) == proto::F32) operand.set(Narrowed(value));
      if (narrow || !narrow_.contains(value)) continue;
      Value& wide = converted_[value];
      if (!wide) wide = Widened(value, op);
      operand.set(wide);
    }
  }

  // What repeats is converted first, so that it remains a view.
  static Value Converted(Builder& b, Value value, ElementType type) {
    auto broadcast = Producer<BroadcastOp>(value);
    if (!broadcast) return b.Convert(value, type);
    return b.Broadcast(b.Convert(broadcast.getInput(), type), TypeOf(value), broadcast.getDims());
  }

  static Value Widened(Value value, Operation* reader) {
    Builder b(reader);
    return Converted(b, value, proto::F32);
  }

  Value Narrowed(Value value) {
    Value& known = converted_[value];
    if (known) return known;
    Builder b(value.getDefiningOp());
    b.ops().setInsertionPointAfterValue(value);
    std::optional<HostTensor> splat = SplatValue(value);
    return known = splat ? b.Splat(WithElementType(TypeOf(value), half_), splat->AsDouble(0))
                         : Converted(b, value, half_);
  }

  ElementType half_;
  llvm::DenseMap<Value, Needs> needs_;
  llvm::DenseMap<Value, Origin> origins_;
  // The 16-bit values that stand for f32 values of the model.
  llvm::DenseSet<Value> narrow_;
  // Each value in the other type.
  llvm::DenseMap<Value, Value> converted_;
};

}  // namespace

bool Narrow(ProgramOp program, ElementType half) {
  Narrower narrower(program, half);
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*program.getBody()))) {
    narrower.Visit(op);
  }
  return narrower.changed();
}

}  // namespace apcc
