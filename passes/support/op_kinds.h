// What several passes ask of an op or of a value.
#ifndef APCC_PASSES_SUPPORT_OP_KINDS_H_
#define APCC_PASSES_SUPPORT_OP_KINDS_H_

#include <initializer_list>

#include "ir/dialect/ops.h"

namespace apcc {

// Ops whose results are in memory before a step begins.
inline bool IsSource(Operation* op) { return llvm::isa<InputOp, StateOp, ConstantOp>(op); }

inline bool IsParameter(Operation* op) {
  auto state = llvm::dyn_cast<StateOp>(op);
  return state && state.getRole() == "parameter";
}

// The ops that fusions are made of.
inline bool IsMapOrReduce(Operation* op) { return llvm::isa<MapOp, ReduceOp>(op); }

inline bool IsMap(Operation* op, proto::ScalarFunction function) {
  auto map = llvm::dyn_cast<MapOp>(op);
  return map && map.getFunction() == function;
}

inline bool IsMap(Operation* op, std::initializer_list<proto::ScalarFunction> functions) {
  auto map = llvm::dyn_cast<MapOp>(op);
  return map && llvm::is_contained(functions, map.getFunction());
}

// Whether the op carries a value from one mesh to another.
inline bool IsCrossing(Operation* op) {
  return llvm::isa<ReshardOp, CollectiveOp>(op) && op->getNumOperands() == 1 &&
         op->getNumResults() == 1 &&
         ShardingOf(op->getOperand(0)).mesh != ShardingOf(op->getResult(0)).mesh;
}

// Whether ranks hold terms of the value that still await their reduction.
inline bool IsPartial(Value value) {
  const Sharding* sharding = FindSharding(TypeOf(value));
  return sharding != nullptr && !sharding->partial.empty();
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_OP_KINDS_H_
