// Reverse-mode differentiation of the global program. Each op builds its own gradient.
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/autodiff/trained.h"
#include "passes/optimizer/loss_scale.h"
#include "passes/optimizer/trained_mesh.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/job_option.h"
#include "passes/support/op_kinds.h"
#include "passes/weights/gradient_path.h"

namespace apcc {

#define GEN_PASS_DEF_AUTODIFFPASS
#include "passes/passes.h.inc"

namespace {

// The floats that depend on a trained parameter.
llvm::DenseSet<Value> FindActive(mlir::Block& body) {
  llvm::DenseSet<Value> active;
  for (Operation& op : body) {
    if (op.getNumResults() != 1 || !IsFloat(ElementTypeOf(op.getResult(0)))) continue;
    if (llvm::isa<StopGradientOp>(op)) continue;
    if (op.hasAttr(kTrainedAttr) ||
        llvm::any_of(op.getOperands(), [&](Value v) { return active.contains(v); })) {
      active.insert(op.getResult(0));
    }
  }
  return active;
}

// The gradients of slices that do not overlap are pieces among zeros. One concat of the pieces
// replaces their sum.
Value JoinPadded(Builder& b, ArrayRef<Value> terms) {
  auto first = terms.front().getDefiningOp<ConcatOp>();
  SmallVector<std::pair<int64_t, Value>> pieces;
  for (Value term : terms) {
    auto concat = term.getDefiningOp<ConcatOp>();
    if (!concat || concat.getDim() != first.getDim()) return nullptr;
    int64_t start = 0;
    for (Value piece : concat.getInputs()) {
      if (!IsSplatOf(piece, 0)) pieces.emplace_back(start, piece);
      start += ShapeOf(piece)[concat.getDim()];
    }
  }
  llvm::stable_sort(pieces, llvm::less_first());
  const int64_t dim = first.getDim();
  SmallVector<Value> joined;
  int64_t end = 0;
  auto pad_to = [&](int64_t start) {
    SmallVector<int64_t> shape(ShapeOf(first));
    shape[dim] = start - end;
    if (start > end) joined.push_back(b.Splat(b.Type(ElementTypeOf(first.getType()), shape), 0));
  };
  for (auto [start, piece] : pieces) {
    if (start < end) return nullptr;
    pad_to(start);
    joined.push_back(piece);
    end = start + ShapeOf(piece)[dim];
  }
  pad_to(ShapeOf(first)[dim]);
  return b.Create<ConcatOp>(first.getType(), joined, dim);
}

Value Total(Builder& b, ArrayRef<Value> terms) {
  if (terms.size() == 1) return terms.front();
  if (Value joined = JoinPadded(b, terms)) return joined;
  return b.Create<SumOp>(terms.front().getType(), terms);
}

// Hands `take` each of `operands` whose gradient is not zero, with that gradient.
void Differentiate(Builder& b, Operation* op, Value gradient, ArrayRef<unsigned> operands,
                   llvm::function_ref<void(Value, Value)> take) {
  if (operands.empty()) return;
  if (auto copy = llvm::dyn_cast<WorkingCopyOp>(op)) {
    return take(copy.getParameter(), BuildGradientPath(b, copy, gradient));
  }
  auto conform = [&](unsigned i, Value term) {
    if (term) take(op->getOperand(i), b.Reshard(term, TypeOf(op->getOperand(i))));
  };
  if (auto computation = llvm::dyn_cast<Computation>(op)) {
    return computation.differentiateEach(b, gradient, operands, conform);
  }
  // A reshard or a constraint is the identity; only the layout changes back.
  for (unsigned i : operands) conform(i, gradient);
}

struct AutodiffPass : impl::AutodiffPassBase<AutodiffPass> {
  using Base::Base;

  void runOnOperation() override {
    if (mlir::failed(AppendBackward(getOperation()))) signalPassFailure();
  }

  mlir::LogicalResult AppendBackward(ProgramOp program) {
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), program);
    if (!settings) return mlir::failure();
    auto outputs = program.getOps<OutputOp>();
    const auto marked = llvm::find_if(outputs, [](OutputOp output) { return output.getLoss(); });
    if (marked == outputs.end()) return program.emitError("no output is marked as the loss");
    OutputOp loss = *marked;

    mlir::Block& body = *program.getBody();
    // Only a program that was written by hand comes without marks.
    if (llvm::none_of(body, [](Operation& op) { return op.hasAttr(kTrainedAttr); })) {
      MarkTrained(program);
    }
    const llvm::DenseSet<Value> active = FindActive(body);
    const auto forward = llvm::to_vector(llvm::make_pointer_range(body));
    Builder b(program, loss.getLoc());
    b.Create<SectionOp>("backward");

    llvm::DenseMap<Value, SmallVector<Value, 2>> terms;
    Value scale = CreateLossScale(b, program, settings->optimizer(), loss.getValue());
    terms[loss.getValue()] = {scale ? Spread(b, scale, TypeOf(loss.getValue()))
                                    : b.SplatLike(loss.getValue(), 1)};
    SmallVector<std::pair<Value, Value>> gradients;
    for (Operation* op : llvm::reverse(forward)) {
      if (op->getNumResults() != 1 || !active.contains(op->getResult(0))) continue;
      const auto found = terms.find(op->getResult(0));
      if (found == terms.end() && !op->hasAttr(kTrainedAttr)) continue;
      if (auto custom = llvm::dyn_cast<CustomOp>(op);
          custom && custom.getSpec().getGradients().empty()) {
        return op->emitError("the loss depends on a parameter through the custom op '")
               << custom.getSpec().getOp().getValue() << "', which declares no gradients";
      }
      b.set_location(op->getLoc());
      Value gradient =
          found == terms.end() ? b.SplatLike(op->getResult(0), 0) : Total(b, found->second);
      if (IsParameter(op)) gradients.emplace_back(op->getResult(0), gradient);
      SmallVector<unsigned> operands;
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        if (active.contains(operand.get())) operands.push_back(operand.getOperandNumber());
      }
      Differentiate(b, op, gradient, operands,
                    [&](Value operand, Value term) { terms[operand].push_back(term); });
    }
    if (gradients.empty()) {
      return loss.emitError(
          "the loss depends on no parameter, so there is nothing to train; if the file has its "
          "weights as inputs, mark them with --parameters");
    }

    llvm::stable_sort(gradients, [](const auto& x, const auto& y) {
      return x.second.getDefiningOp()->isBeforeInBlock(y.second.getDefiningOp());
    });
    for (auto [parameter, gradient] : gradients) {
      b.set_location(parameter.getLoc());
      b.Create<GradientOp>(parameter, gradient);
      if (settings->output_gradients() || settings->optimizer().kind() == proto::Optimizer::NONE) {
        b.Output((parameter.getDefiningOp<StateOp>().getName() + ":gradient").str(),
                 scale ? Unscale(b, gradient, scale) : gradient);
      }
    }
    for (Operation* op : forward) {
      if (llvm::isa<AssignOp>(op)) op->moveBefore(&body, body.end());
    }
    EraseUnused(body);
    return mlir::success();
  }
};

}  // namespace
}  // namespace apcc
