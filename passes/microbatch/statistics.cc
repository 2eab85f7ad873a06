#include "passes/microbatch/statistics.h"

#include "ir/dialect/builder.h"
#include "llvm/ADT/SetVector.h"
#include "passes/microbatch/pieces.h"
#include "passes/support/op_kinds.h"

namespace apcc::microbatch {
namespace {

// The constant operand, if the op multiplies or divides by `number`, as far as f32 tells.
mlir::OpOperand* FindScaling(Operation* op, proto::ScalarFunction function, double number) {
  if (!IsMap(op, function)) return nullptr;
  for (mlir::OpOperand& operand : op->getOpOperands().drop_front(function == proto::DIV ? 1 : 0)) {
    const std::optional<HostTensor> splat = SplatValue(operand.get());
    if (splat && static_cast<float>(splat->AsDouble(0)) == static_cast<float>(number)) {
      return &operand;
    }
  }
  return nullptr;
}

bool OnlyMakesMeans(Value sum, double sample) {
  return llvm::all_of(sum.getUsers(), [&](Operation* user) {
    if (llvm::isa<ReshapeOp, ConstraintOp>(user) || IsMap(user, proto::CONVERT)) {
      return OnlyMakesMeans(user->getResult(0), sample);
    }
    return FindScaling(user, proto::DIV, sample) != nullptr ||
           FindScaling(user, proto::DIV, sample - 1) != nullptr ||
           FindScaling(user, proto::MUL, 1 / sample) != nullptr;
  });
}

// What each step adds to a buffer of integers, if that is a constant.
std::optional<int64_t> IncrementOf(AssignOp assign) {
  auto state = assign.getState().getDefiningOp<StateOp>();
  if (state.getRole() != "buffer" || ElementTypeOf(state.getType()) != proto::I64) return {};
  int64_t sum = 0;
  for (Operation* op = assign.getValue().getDefiningOp(); op != state;
       op = op->getOperand(0).getDefiningOp()) {
    if (llvm::isa<ByModeOp, StopGradientOp, ConstraintOp>(op)) continue;
    const std::optional<HostTensor> term =
        IsMap(op, proto::ADD) ? SplatValue(op->getOperand(1)) : std::nullopt;
    if (!term || llvm::AddOverflow(sum, term->ints[0], sum) != 0) return {};
  }
  return sum != 0 ? std::optional(sum) : std::nullopt;
}

}  // namespace

int64_t SampleSize(Operation* op) {
  auto normalize = llvm::dyn_cast<NormalizeOp>(op);
  return ElementCount(Pick(ShapeOf(op->getOperand(0)),
                           normalize ? normalize.getDims() : llvm::cast<ReduceOp>(op).getDims()));
}

bool TakesStatistics(Operation* op) {
  if (llvm::isa<NormalizeOp>(op)) return true;
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  if (!reduce || reduce.getKind() != proto::SUM ||
      !OnlyMakesMeans(reduce, static_cast<double>(SampleSize(op)))) {
    return false;
  }
  const int64_t channels = reduce.getType().getNumElements();
  bool is_statistic = false;
  llvm::SetVector<Operation*> readers(llvm::from_range, op->getUsers());
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation* reader = readers[next];
    if (auto output = llvm::dyn_cast<OutputOp>(reader)) {
      if (output.getLoss()) return false;
    } else if (llvm::isa<AssignOp>(reader)) {
      is_statistic = true;
    } else if (TypeOf(reader->getResult(0)).getNumElements() > channels) {
      is_statistic |= channels > 1;
    } else {
      readers.insert_range(reader->getUsers());
    }
  }
  return is_statistic;
}

// With n = sample / count, sample / (sample - count) is n / (n - 1).
void AdjustUnbiasing(Operation* op, int64_t sample, int64_t count) {
  const auto all = static_cast<double>(sample);
  const auto freedom = static_cast<double>(sample - count);
  Builder b(op);
  if (mlir::OpOperand* divisor = FindScaling(op, proto::DIV, all - 1);
      divisor != nullptr && FindScaling(op, proto::DIV, all) == nullptr) {
    divisor->set(b.SplatLike(divisor->get(), freedom));
  } else if (mlir::OpOperand* factor = FindScaling(op, proto::MUL, all / (all - 1))) {
    factor->set(b.SplatLike(factor->get(), all / freedom));
  }
}

SmallVector<Value> CountMicrobatches(ProgramOp program, int64_t count) {
  SmallVector<Value> counters;
  for (AssignOp assign : program.getOps<AssignOp>()) {
    Value state = assign.getState();
    const std::optional<int64_t> step = IncrementOf(assign);
    if (!step) continue;
    Builder b = BuilderAfter(state);
    Value stride = b.Constant(TypeOf(state), {.type = proto::I64, .ints = {*step}});
    Value current =
        b.Add(state, b.Mul(b.Broadcast(MicrobatchNumber(b), TypeOf(state), {}), stride));
    state.replaceAllUsesExcept(current,
                               llvm::SmallPtrSet<Operation*, 2>{assign, current.getDefiningOp()});
    assign.getValueMutable().set(b.Add(state, b.Mul(stride, static_cast<double>(count))));
    counters.push_back(current);
  }
  return counters;
}

}  // namespace apcc::microbatch
