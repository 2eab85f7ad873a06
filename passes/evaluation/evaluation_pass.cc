// What PyTorch's model.eval() does, to a forward pass that was exported in training mode.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/dialect/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/autodiff/trained.h"
#include "passes/evaluation/random_masks.h"
#include "passes/passes.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"
#include "support/names/names.h"

namespace apcc {

#define GEN_PASS_DEF_EVALUATIONPASS
#include "passes/passes.h.inc"

namespace {

void Replace(Operation* op, Value value) {
  Value result = op->getResult(0);
  result.replaceAllUsesWith(Builder(op).Reshard(value, TypeOf(result)));
  op->erase();
}

// The row keys are the last input.
void RemoveDropout(AttentionOp op) {
  const AttentionAttr spec = op.getSpec();
  if (spec.getDropout().getValueAsDouble() == 0) return;
  const auto [inputs, result] = spec.getEquation().split("->");
  op.setSpecAttr(
      AttentionAttr::get(op.getContext(), (inputs.rsplit(',').first + "->" + result).str(),
                         spec.getScale(), spec.getBiases(), spec.getMasks(), spec.getComparisons(),
                         spec.getHidden(), spec.getHiddenReplaces(), spec.getZeroIfAllHidden(),
                         mlir::Builder(op.getContext()).getF64FloatAttr(0)));
  op->eraseOperand(op->getNumOperands() - 1);
}

void SwitchModes(mlir::Block& body) {
  for (Operation& op : llvm::make_early_inc_range(body)) {
    op.removeDiscardableAttr(kTrainedAttr);
    if (auto dropout = llvm::dyn_cast<DropoutOp>(op)) {
      Replace(dropout, dropout.getInput());
    } else if (auto choice = llvm::dyn_cast<ByModeOp>(op)) {
      Replace(choice, choice.getEvaluation());
    } else if (auto attention = llvm::dyn_cast<AttentionOp>(op)) {
      RemoveDropout(attention);
    }
  }
}

void Remark(ProgramOp program, const std::string& text) {
  mlir::emitRemark(mlir::UnknownLoc::get(program.getContext()), text);
}

// "'a' and 2 more".
std::string FirstAndCount(const std::vector<std::string>& names) {
  return absl::StrCat(Quoted(names.front()),
                      names.size() > 1 ? absl::StrCat(" and ", names.size() - 1, " more") : "");
}

// The ops on which some output depends.
llvm::DenseSet<Operation*> FindNeeded(ProgramOp program) {
  llvm::DenseSet<Operation*> needed;
  for (Operation& op : llvm::reverse(*program.getBody())) {
    if (!llvm::isa<OutputOp>(op) && !needed.contains(&op)) continue;
    for (Value operand : op.getOperands()) needed.insert(operand.getDefiningOp());
  }
  return needed;
}

// What training does with a buffer may show that the model evaluates in some other way.
void RemarkOnBuffers(ProgramOp program) {
  const llvm::DenseSet<Operation*> needed = FindNeeded(program);
  std::vector<std::string> read_updated;
  std::vector<std::string> unread_means;
  for (AssignOp assign : program.getOps<AssignOp>()) {
    auto state = assign.getState().getDefiningOp<StateOp>();
    Operation* update = assign.getValue().getDefiningOp();
    while (llvm::isa<ReshardOp>(update)) update = update->getOperand(0).getDefiningOp();
    if (!needed.contains(state)) {
      if (state.getName().ends_with("running_mean")) unread_means.push_back(state.getName().str());
    } else if (needed.contains(update) && !IsSource(update)) {
      read_updated.push_back(state.getName().str());
    }
  }
  if (!read_updated.empty()) {
    Remark(program, absl::StrCat("the model reads the next value of ", FirstAndCount(read_updated),
                                 ", so evaluation computes that too, but does not keep it"));
  }
  if (!unread_means.empty()) {
    Remark(program, absl::StrCat("evaluation does not read ", FirstAndCount(unread_means),
                                 "; a norm that the file spells out in arithmetic goes on using "
                                 "the batch's statistics"));
  }
}

// Parameters and buffers stay even if nothing reads them, so that the same weights fit.
void EraseUnusedCounters(ProgramOp program) {
  for (StateOp state : llvm::make_early_inc_range(program.getOps<StateOp>())) {
    if (state->use_empty() &&
        (state.getName() == kSeedState || state.getName() == kRandomStepState)) {
      state.erase();
    }
  }
}

// Keys are made by the same function as the numbers, and one node's key may serve all.
bool MakesKey(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return IsView(user) || llvm::isa<ReshardOp>(user) ? MakesKey(user->getResult(0))
                                                      : IsMap(user, proto::RANDOM);
  });
}

void RemarkOnRandomness(ProgramOp program) {
  std::vector<std::string> nodes;
  for (MapOp op : program.getOps<MapOp>()) {
    if (!IsMap(op, proto::RANDOM) || MakesKey(op)) continue;
    std::string name = SourceNameOf(op.getLoc()).name;
    if (nodes.empty() || nodes.back() != name) nodes.push_back(std::move(name));
  }
  if (nodes.empty()) return;
  Remark(program,
         absl::StrCat("evaluation still draws random numbers at node ", FirstAndCount(nodes),
                      ", the same for every batch, since apcc finds no dropout there; if "
                      "they should be off, compile an export in eval mode"));
}

struct EvaluationPass : impl::EvaluationPassBase<EvaluationPass> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getOperation();
    SwitchModes(*program.getBody());
    KeepAllThatMasksDrop(program);
    RemarkOnBuffers(program);
    for (AssignOp assign : llvm::make_early_inc_range(program.getOps<AssignOp>())) assign.erase();
    EraseUnused(*program.getBody());
    EraseUnusedCounters(program);
    RemarkOnRandomness(program);
  }
};

}  // namespace
}  // namespace apcc
