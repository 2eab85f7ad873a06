#include "ir/dialect/interpreter.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "llvm/ADT/DenseMap.h"
#include "support/errors.h"

namespace apcc {
namespace {

constexpr int64_t kLargestConstant = int64_t{1} << 24;

using Values = llvm::DenseMap<Value, HostTensor>;

absl::Status Evaluate(Operation* op, Values& values) {
  SmallVector<const HostTensor*> inputs;
  for (Value operand : op->getOperands()) inputs.push_back(&values.at(operand));
  absl::StatusOr<HostTensor> result;
  if (auto computation = llvm::dyn_cast<Computation>(op)) {
    result = computation.evaluate(inputs);
  } else if (llvm::isa<ConstraintOp, ReshardOp>(op)) {
    result = *inputs[0];
  } else {
    result = absl::InternalError(
        absl::StrCat(op->getName().getStringRef().str(), " is not part of a global program"));
  }
  if (!result.ok()) return Within(result.status(), "'", SourceNameOf(op->getLoc()).name, "'");
  values[op->getResult(0)] = *std::move(result);
  return absl::OkStatus();
}

absl::StatusOr<HostTensor> Find(const HostTensors& tensors, llvm::StringRef name, TensorType type) {
  const auto found = tensors.find(name.str());
  if (found == tensors.end() || found->second.type != ElementTypeOf(type) ||
      !llvm::equal(found->second.shape, type.getShape())) {
    return Invalid("'", name.str(), "' must be given as ",
                   TypeName(ElementTypeOf(type), type.getShape()));
  }
  return found->second;
}

HostTensor Filled(TensorType type, double fill) {
  HostTensor tensor = HostTensor::Zeros(ElementTypeOf(type), type.getShape());
  llvm::fill(tensor.floats, fill);
  llvm::fill(tensor.ints, static_cast<int64_t>(fill));
  return tensor;
}

}  // namespace

absl::StatusOr<HostTensors> Interpret(ProgramOp program, const HostTensors& inputs,
                                      HostTensors& state) {
  Values values;
  llvm::DenseMap<Value, unsigned> uses_left;
  HostTensors outputs;
  for (Operation& op : *program.getBody()) {
    if (auto input = llvm::dyn_cast<InputOp>(op)) {
      ABSL_ASSIGN_OR_RETURN(values[input], Find(inputs, input.getName(), input.getType()));
    } else if (auto held = llvm::dyn_cast<StateOp>(op)) {
      if (held.getFillAttr() && !state.contains(held.getName().str())) {
        state[held.getName().str()] = Filled(held.getType(), held.getFillAttr().getValueAsDouble());
      }
      ABSL_ASSIGN_OR_RETURN(values[held], Find(state, held.getName(), held.getType()));
    } else if (auto output = llvm::dyn_cast<OutputOp>(op)) {
      if (!output.getStatistic()) outputs[output.getName().str()] = values.at(output.getValue());
    } else if (auto assign = llvm::dyn_cast<AssignOp>(op)) {
      state[assign.getState().getDefiningOp<StateOp>().getName().str()] =
          values.at(assign.getValue());
    } else if (!llvm::isa<SectionOp, GradientOp>(op)) {
      ABSL_RETURN_IF_ERROR(Evaluate(&op, values));
    }
    for (Value result : op.getResults()) uses_left[result] = result.getNumUses();
    for (Value operand : op.getOperands()) {
      if (--uses_left[operand] == 0) values.erase(operand);
    }
  }
  return outputs;
}

absl::StatusOr<HostTensor> EvaluateConstant(Value value) {
  Values values;
  SmallVector<Value> pending = {value};
  while (!pending.empty()) {
    Operation* op = pending.back().getDefiningOp();
    if (llvm::isa<InputOp, StateOp>(op)) {
      return Invalid("it depends on '", op->getAttrOfType<mlir::StringAttr>("name").str(),
                     "', which is not known at compile time");
    }
    if (TypeOf(pending.back()).getNumElements() > kLargestConstant) {
      return Invalid("it depends on '", SourceNameOf(op->getLoc()).name,
                     "', which is too large to compute here");
    }
    const size_t waiting = pending.size();
    for (Value operand : op->getOperands()) {
      if (!values.contains(operand)) pending.push_back(operand);
    }
    if (pending.size() > waiting) continue;
    if (values.contains(pending.pop_back_val())) continue;
    if (const absl::Status status = Evaluate(op, values); !status.ok()) {
      return Invalid(status.message());
    }
  }
  return std::move(values[value]);
}

}  // namespace apcc
