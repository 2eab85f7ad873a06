// The apcc dialect. base.td, computations.td and ops.td describe its attributes and ops.
#ifndef APCC_IR_DIALECT_OPS_H_
#define APCC_IR_DIALECT_OPS_H_

#include <array>

#include "absl/status/statusor.h"
#include "ir/dialect/types.h"
#include "ir/layout/factor_rule.h"
#include "ir/layout/host_tensor.h"
#include "ir/layout/window.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace apcc {

class Builder;

// For the uniquing of attributes; MLIR finds these by name.
llvm::hash_code hash_value(const Mesh& mesh);          // NOLINT(readability-identifier-naming)
llvm::hash_code hash_value(const Sharding& sharding);  // NOLINT(readability-identifier-naming)

}  // namespace apcc

#include "ir/dialect/dialect.h.inc"
#include "ir/dialect/interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attributes.h.inc"
#define GET_OP_CLASSES
#include "ir/dialect/ops.h.inc"

namespace apcc {

inline constexpr llvm::StringLiteral kAnnotationAttr = "apcc.annotation";
// On a map that is linear in its first operand: a partial sum is to be reduced only after it.
inline constexpr llvm::StringLiteral kReduceLaterAttr = "apcc.reduce_later";

// The states that random numbers are a function of. The first takes the run's seed.
inline constexpr llvm::StringLiteral kSeedState = "random:seed";
inline constexpr llvm::StringLiteral kRandomStepState = "random:step";

// The values of a constant. For a splat, SplatValue gives its one element without expanding it.
HostTensor ValuesOf(ConstantOp constant);
std::optional<HostTensor> SplatValue(Value value);
bool IsSplatOf(Value value, double number);

}  // namespace apcc

#endif  // APCC_IR_DIALECT_OPS_H_
