// Decides, op by op, what each value is to a micro-batch, and builds that.
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/autodiff/trained.h"
#include "passes/microbatch/inputs.h"
#include "passes/microbatch/pieces.h"
#include "passes/microbatch/refusals.h"
#include "passes/microbatch/rows.h"
#include "passes/microbatch/shares.h"
#include "passes/microbatch/statistics.h"
#include "passes/passes.h"
#include "passes/support/job_option.h"
#include "passes/support/microbatches.h"
#include "passes/support/op_kinds.h"

namespace apcc {

#define GEN_PASS_DEF_MICROBATCHPASS
#include "passes/passes.h.inc"

namespace microbatch {
namespace {

struct Role {
  enum Kind : uint8_t {
    // The original op serves every micro-batch.
    kCommon,
    // It has the batch at `place`.
    kRows,
    // It is the `reduction` of each micro-batch's `term`.
    kReduced,
    // The original op runs after the loop.
    kLate,
  };
  Kind kind = kCommon;
  // It takes the model's layers to compute, so it must not be made for the whole batch at once.
  bool costly = false;
  // For kCommon: where the batch was, before an op on inputs alone mixed its examples.
  std::optional<Place> place;
  Value term;
  proto::Reduction reduction = proto::SUM;
  // The op over the batch that it comes from. kCommon has one only under own_statistics, where the
  // value differs between micro-batches.
  Cause cause;

  bool IsCostlyRows() const { return kind == kRows && costly; }
  bool NeedsAllRows() const { return kind == kReduced || kind == kLate; }
  bool IsOwnStatistic() const { return kind == kCommon && cause.op != nullptr; }
};

// A frozen vector, such as a loss's class weights, is none.
bool IsLayerWeight(Operation* op) {
  return IsParameter(op) &&
         (op->hasAttr(kTrainedAttr) ||
          llvm::count_if(ShapeOf(op->getResult(0)), [](int64_t size) { return size > 1; }) > 1);
}

llvm::DenseSet<Operation*> FindOpsBeforeLoss(ProgramOp program) {
  llvm::DenseSet<Operation*> ops;
  for (Operation& op : llvm::reverse(*program.getBody())) {
    auto output = llvm::dyn_cast<OutputOp>(op);
    if (output ? !output.getLoss() : !ops.contains(&op)) continue;
    for (Value operand : op.getOperands()) ops.insert(operand.getDefiningOp());
  }
  return ops;
}

class Rewriter {
 public:
  Rewriter(ProgramOp program, const SplitInputs& inputs, bool own_statistics)
      : program_(program),
        inputs_(inputs),
        count_(inputs.count),
        own_statistics_(own_statistics),
        before_loss_(FindOpsBeforeLoss(program)),
        rows_(inputs) {}

  mlir::LogicalResult Run() {
    const auto ops = llvm::to_vector(llvm::make_pointer_range(*program_.getBody()));
    if (own_statistics_) {
      for (Value counter : CountMicrobatches(program_, count_)) {
        roles_[counter] = {.costly = true, .cause = {counter.getDefiningOp()}};
      }
    }
    for (Operation* op : ops) {
      if (mlir::failed(Visit(op))) return mlir::failure();
    }
    rows_.CleanUp(program_);
    return mlir::success();
  }

 private:
  using Operands = SmallVector<Role, 3>;

  static const Role* Find(const Operands& operands, bool (Role::*test)() const) {
    const Role* found = llvm::find_if(operands, std::mem_fn(test));
    return found != operands.end() ? found : nullptr;
  }

  mlir::LogicalResult Set(Operation* op, const Role& role) {
    roles_[op->getResult(0)] = role;
    // Made in program order, the rows of a value's operands are always at hand.
    if (role.kind == Role::kRows) rows_.Of(op->getResult(0), *role.place);
    return mlir::success();
  }

  mlir::LogicalResult Visit(Operation* op) {
    if (auto output = llvm::dyn_cast<OutputOp>(op)) return VisitOutput(output);
    if (auto assign = llvm::dyn_cast<AssignOp>(op)) {
      assign.getValueMutable().set(WholeOf(assign.getValue()));
    }
    if (op->getNumResults() != 1) return mlir::success();
    if (const auto split = inputs_.places.find(op->getResult(0)); split != inputs_.places.end()) {
      return Set(op, {.kind = Role::kRows, .place = split->second});
    }
    Operands operands;
    for (Value operand : op->getOperands()) operands.push_back(roles_.lookup(operand));
    if (const Role* whole = Find(operands, &Role::NeedsAllRows)) {
      return VisitAfterReduction(op, operands, whole->cause);
    }
    const bool costly = IsLayerWeight(op) || llvm::any_of(operands, std::mem_fn(&Role::costly));
    if (llvm::any_of(operands, [](const Role& role) { return role.kind == Role::kRows; })) {
      return VisitOnRows(op, operands, costly);
    }
    if (const Role* own = Find(operands, &Role::IsOwnStatistic)) {
      Operation* sum = own->cause.op;
      if (llvm::isa<ReduceOp>(sum)) AdjustUnbiasing(op, SampleSize(sum), count_);
      return Set(op, *own);
    }
    for (const Role& operand : operands) {
      if (operand.place && !costly) return RunWhole(op, operand.place);
    }
    return Set(op, {.costly = costly});
  }

  // How the batch passes the op. Rows that are cheap can be made again in another way, or be read
  // whole, if they do not suit the others.
  static Passage ChoosePassage(Operation* op, const Operands& operands, bool costly) {
    Passage coupling;
    for (auto [use, leader] : llvm::zip(op->getOpOperands(), operands)) {
      if (leader.kind != Role::kRows) continue;
      Passage passage = FollowOperand(use, *leader.place);
      if (!llvm::all_of_zip(operands, passage.operands, [&](const Role& role, const auto& place) {
            return role.kind != Role::kRows || role.place == place || (costly && !role.costly);
          })) {
        continue;
      }
      if (passage.kind != FactorKind::kWhole) return passage;
      coupling = std::move(passage);
    }
    return coupling;
  }

  mlir::LogicalResult VisitOnRows(Operation* op, const Operands& operands, bool costly) {
    const Passage passage = ChoosePassage(op, operands, costly);
    if (passage.kind == FactorKind::kParallel) {
      return Set(op, {.kind = Role::kRows, .costly = costly, .place = passage.result});
    }
    if (own_statistics_ && TakesStatistics(op)) {
      return TakeOwnStatistics(op, passage, operands.front().place->size);
    }
    if (!costly) {
      if (passage.kind != FactorKind::kWhole) return RunWhole(op, std::nullopt);
      return RunWhole(op, llvm::find_if(operands, [](const Role& role) {
                            return role.kind == Role::kRows;
                          })->place);
    }
    if (passage.kind != FactorKind::kWhole) {
      return Set(op, {.kind = Role::kReduced,
                      .costly = true,
                      .term = rows_.Narrow(op, passage),
                      .reduction = passage.kind == FactorKind::kSum ? proto::SUM : proto::MAX,
                      .cause = {op, TakesStatistics(op)}});
    }
    if (before_loss_.contains(op) || llvm::isa<NormalizeOp>(op)) return RefuseCoupling(op);
    return RunLate(op, operands, {op});
  }

  // An op on inputs alone runs before the loop. Its result has the batch if it fits at `place`.
  mlir::LogicalResult RunWhole(Operation* op, const std::optional<Place>& place) {
    Value result = op->getResult(0);
    rows_.KeepWhole(result);
    op->setDiscardableAttr(kOnceAttr, mlir::UnitAttr::get(op->getContext()));
    const bool fits =
        place && place->dim < RankOf(result) && ShapeOf(result)[place->dim] == place->length();
    return Set(op, {.kind = fits ? Role::kRows : Role::kCommon, .place = place});
  }

  mlir::LogicalResult TakeOwnStatistics(Operation* op, const Passage& passage, int64_t size) {
    if (mlir::failed(CheckOwnStatistics(op, size, count_))) return mlir::failure();
    Value own = rows_.Narrow(op, passage);
    if (passage.result) {
      return Set(op, {.kind = Role::kRows, .costly = true, .place = passage.result});
    }
    own = BuilderAfter(own).Mul(own, static_cast<double>(count_));
    op->getResult(0).replaceAllUsesWith(own);
    rows_.KeepWhole(own);
    return Set(own.getDefiningOp(), {.costly = true, .cause = {op}});
  }

  mlir::LogicalResult VisitAfterReduction(Operation* op, const Operands& operands, Cause cause) {
    if (Find(operands, &Role::IsCostlyRows) != nullptr) return RefuseFeedback(op, cause);
    if (!before_loss_.contains(op)) {
      // The rest of the model must not slip out of the loop behind an op that mixes examples.
      auto computation = llvm::dyn_cast<Computation>(op);
      const bool is_layer = computation && computation.getMatmulFlops() > 0 &&
                            llvm::any_of(operands, [](const Role& role) {
                              return role.kind == Role::kCommon && role.costly;
                            });
      if (is_layer && roles_.lookup(cause.op->getResult(0)).kind == Role::kLate) {
        return RefuseCoupling(cause.op);
      }
      return RunLate(op, operands, cause);
    }
    SmallVector<Value> shares;
    for (const Role& operand : operands) {
      if (operand.kind == Role::kRows) return RefuseFeedback(op, cause);
      if (operand.reduction != proto::SUM) return RefuseLoss(op, operand.cause);
      shares.push_back(operand.term);
    }
    Value share = ShareOfResult(op, shares, count_);
    if (!share) return RefuseLoss(op, cause);
    return Set(op, {.kind = Role::kReduced, .costly = true, .term = share, .cause = cause});
  }

  mlir::LogicalResult RunLate(Operation* op, const Operands& operands, Cause cause) {
    if (const Role* own = Find(operands, &Role::IsOwnStatistic)) {
      return RefuseOwnStatistic(op, own->cause.op);
    }
    for (mlir::OpOperand& operand : op->getOpOperands()) operand.set(WholeOf(operand.get()));
    return Set(op, {.kind = Role::kLate, .costly = true, .cause = cause});
  }

  // The value of the whole batch, for use after the loop.
  Value WholeOf(Value value) {
    const Role role = roles_.lookup(value);
    if (role.kind != Role::kReduced && !role.IsCostlyRows()) return value;
    Value& whole = wholes_[value];
    if (whole) return whole;
    Value piece = role.term ? role.term : rows_.Of(value, *role.place);
    Builder b = BuilderAfter(piece);
    return whole = role.term ? Total(b, role.reduction, piece, count_)
                             : Join(b, Stack(b, piece, count_), *role.place);
  }

  mlir::LogicalResult VisitOutput(OutputOp output) {
    Value value = output.getValue();
    const Role role = roles_.lookup(value);
    Builder b(output);
    auto constraint = value.getDefiningOp<ConstraintOp>();
    if (output.getLoss()) {
      if (role.reduction != proto::SUM) return RefuseLoss(role.cause.op, role.cause);
      b.set_location(value.getLoc());
      Value share = role.term ? role.term : EqualShare(b, value, count_);
      if (ElementTypeOf(share) != proto::F64) share = b.Convert(share, proto::F32);
      value = Total(b, proto::SUM, share, count_);
    } else if (role.IsOwnStatistic()) {
      return RefuseOwnStatistic(output, role.cause.op);
    } else if (role.kind == Role::kRows && CanStack(*role.place, count_)) {
      Value rows = rows_.Of(value, *role.place);
      Builder after = BuilderAfter(rows);
      value = Stack(after, rows, count_);
      if (constraint) value = rows_.ConstrainStacked(value, constraint, *role.place);
      MarkStacked(output, *role.place);
    } else if (Value whole = WholeOf(value); whole != value) {
      value = whole;
      if (constraint) {
        constraint = llvm::cast<ConstraintOp>(b.ops().clone(*constraint));
        constraint.getInputMutable().set(whole);
        value = constraint;
      }
    }
    output.getValueMutable().set(value);
    return mlir::success();
  }

  ProgramOp program_;
  const SplitInputs& inputs_;
  int64_t count_;
  bool own_statistics_;
  llvm::DenseSet<Operation*> before_loss_;
  Rows rows_;
  llvm::DenseMap<Value, Role> roles_;
  llvm::DenseMap<Value, Value> wholes_;
};

mlir::LogicalResult SplitBatch(ProgramOp program, const proto::Microbatches& settings) {
  if (settings.count() <= 1) return mlir::success();
  const std::optional<SplitInputs> inputs = FindSplitInputs(program, settings);
  if (!inputs) return mlir::failure();
  if (inputs->count < settings.count()) {
    mlir::emitRemark(mlir::UnknownLoc::get(program.getContext()), "--microbatches ")
        << settings.count() << " is lowered to " << inputs->count
        << (inputs->count == 1 ? ", since no input has a batch of several examples"
                               : ", the number of examples in the batch");
  }
  if (inputs->count == 1) return mlir::success();
  if (mlir::failed(Rewriter(program, *inputs, settings.own_statistics()).Run()))
    return mlir::failure();
  RemarkOnUnsplitLayers(program);
  // A program that only reduces its inputs has nothing left for a loop.
  if (llvm::any_of(*program.getBody(), llvm::IsaPred<MicrobatchOp, TotalOp>)) {
    program->setDiscardableAttr(kMicrobatchesAttr,
                                mlir::Builder(program).getI64IntegerAttr(inputs->count));
  }
  return mlir::success();
}

}  // namespace
}  // namespace microbatch

namespace {

struct MicrobatchPass : impl::MicrobatchPassBase<MicrobatchPass> {
  using Base::Base;

  void runOnOperation() override {
    const std::optional<proto::Job> settings = JobFromOption(job.getValue(), getOperation());
    if (!settings ||
        mlir::failed(microbatch::SplitBatch(getOperation(), settings->microbatches()))) {
      signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace apcc
