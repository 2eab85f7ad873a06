// All that an op is, apart from the values that it reads and the marks that passes leave on it. A
// model's layers repeat a few signatures, so what follows from one is worked out once.
#ifndef APCC_PASSES_SUPPORT_OP_SIGNATURE_H_
#define APCC_PASSES_SUPPORT_OP_SIGNATURE_H_

#include "absl/container/inlined_vector.h"
#include "mlir/IR/Operation.h"

namespace apcc {

// MLIR keeps one copy of each name, type and attribute, so their addresses tell them apart.
using OpSignature = absl::InlinedVector<const void*, 16>;

// The op's name, attributes and types, without its region.
OpSignature SignatureOf(mlir::Operation* op);
// Also the views through which it reads each operand, the constants behind them, and a fusion's
// body. Ops that agree in this need the same instruction, on other buffers.
OpSignature KernelSignatureOf(mlir::Operation* op);
// The part of that for one operand.
OpSignature ViewSignatureOf(mlir::Value value);

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_OP_SIGNATURE_H_
