#include "passes/support/op_signature.h"

#include <bit>
#include <cstdint>
#include <cstring>

#include "llvm/ADT/DenseMap.h"
#include "passes/support/block_order.h"

namespace apcc {
namespace {

// The name comes first, and says how many attributes follow.
void AppendOp(Operation* op, OpSignature& signature) {
  signature.push_back(op->getName().getAsOpaquePointer());
  // An op's properties are its attributes, side by side.
  if (const size_t count = op->getPropertiesStorageSize() / sizeof(void*); count > 0) {
    signature.resize(signature.size() + count);
    std::memcpy(static_cast<void*>(signature.end() - count), op->getPropertiesStorage().as<void*>(),
                count * sizeof(void*));
  }
  for (mlir::Type type : op->getResultTypes()) signature.push_back(type.getAsOpaquePointer());
}

// Null, which is no name or type, begins each operand.
void AppendView(Value value, OpSignature& signature) {
  signature.push_back(nullptr);
  for (; IsView(value.getDefiningOp()); value = value.getDefiningOp()->getOperand(0)) {
    AppendOp(value.getDefiningOp(), signature);
  }
  if (llvm::isa<ConstantOp, IotaOp>(value.getDefiningOp())) {
    AppendOp(value.getDefiningOp(), signature);
  } else {
    signature.push_back(value.getType().getAsOpaquePointer());
  }
}

// An operand is told by its place among the body's values.
void AppendBody(mlir::Block& body, OpSignature& signature) {
  llvm::SmallDenseMap<Value, uintptr_t, 64> places;
  for (Value argument : body.getArguments()) places.try_emplace(argument, places.size() + 1);
  for (Operation& op : body) {
    AppendOp(&op, signature);
    for (Value operand : op.getOperands()) {
      signature.push_back(std::bit_cast<const void*>(places.at(operand)));
    }
    for (Value result : op.getResults()) places.try_emplace(result, places.size() + 1);
  }
}

}  // namespace

OpSignature SignatureOf(Operation* op) {
  OpSignature signature;
  AppendOp(op, signature);
  for (mlir::Type type : op->getOperandTypes()) signature.push_back(type.getAsOpaquePointer());
  return signature;
}

OpSignature KernelSignatureOf(Operation* op) {
  OpSignature signature;
  AppendOp(op, signature);
  for (Value operand : op->getOperands()) AppendView(operand, signature);
  if (auto fusion = llvm::dyn_cast<FusionOp>(op)) AppendBody(*fusion.getBody(), signature);
  return signature;
}

OpSignature ViewSignatureOf(Value value) {
  OpSignature signature;
  AppendView(value, signature);
  return signature;
}

}  // namespace apcc
