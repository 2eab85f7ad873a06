#include "compiler/import/budgets.h"

#include "absl/status/status_macros.h"
#include "ir/dialect/evaluation_work.h"
#include "ir/dialect/interpreter.h"
#include "llvm/ADT/DenseSet.h"
#include "support/errors.h"

namespace apcc {
namespace {

constexpr llvm::StringLiteral kAccounts = "import_budgets";
// Real models compute thousands of shapes, each with less work than this.
constexpr double kFreeWork = 4096;

// Of all the ops that `value` depends on.
absl::StatusOr<double> WorkToCompute(Value value) {
  double work = 0;
  llvm::DenseSet<Value> seen = {value};
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Operation* op = pending.pop_back_val().getDefiningOp();
    if (llvm::isa<InputOp, StateOp>(op)) {
      return Invalid("it depends on '", op->getAttrOfType<mlir::StringAttr>("name").str(),
                     "', which is not known at compile time");
    }
    work += WorkToEvaluate(op);
    for (Value operand : op->getOperands()) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  return work;
}

}  // namespace

absl::Status Spend(const Budget& budget, double amount, Operation* op) {
  Operation* program = op->getParentOp();
  mlir::NamedAttrList accounts(program->getAttrOfType<mlir::DictionaryAttr>(kAccounts));
  const auto earlier = llvm::dyn_cast_or_null<mlir::IntegerAttr>(accounts.get(budget.unit));
  const double spent = amount + (earlier ? static_cast<double>(earlier.getInt()) : 0);
  if (spent > static_cast<double>(budget.limit)) {
    return Invalid("the model needs more than the limit of ", budget.limit, " ", budget.unit);
  }
  mlir::Builder attributes(op->getContext());
  accounts.set(budget.unit, attributes.getI64IntegerAttr(static_cast<int64_t>(spent)));
  program->setAttr(kAccounts, accounts.getDictionary(op->getContext()));
  return absl::OkStatus();
}

void CloseBudgets(ProgramOp program) { program->removeAttr(kAccounts); }

absl::StatusOr<HostTensor> EvaluateWithin(const Budget& budget, Value value) {
  ABSL_ASSIGN_OR_RETURN(const double work, WorkToCompute(value));
  if (work > kFreeWork) ABSL_RETURN_IF_ERROR(Spend(budget, work, value.getDefiningOp()));
  return EvaluateConstant(value);
}

}  // namespace apcc
