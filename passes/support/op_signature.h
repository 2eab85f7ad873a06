// All that an op is, apart from the values that it reads and the marks that passes leave on it. A
// model's layers repeat a few signatures, so what follows from one is worked out once.
#ifndef APCC_PASSES_SUPPORT_OP_SIGNATURE_H_
#define APCC_PASSES_SUPPORT_OP_SIGNATURE_H_

#include <cstring>

#include "absl/container/inlined_vector.h"
#include "mlir/IR/Operation.h"

namespace apcc {

// MLIR keeps one copy of each name, type and attribute, so their addresses tell them apart.
using OpSignature = absl::InlinedVector<const void*, 8>;

// For an op with one result and no region.
inline OpSignature SignatureOf(mlir::Operation* op) {
  // An op's properties are its attributes, side by side.
  OpSignature signature(op->getPropertiesStorageSize() / sizeof(void*));
  if (!signature.empty()) {
    std::memcpy(static_cast<void*>(signature.data()), op->getPropertiesStorage().as<void*>(),
                signature.size() * sizeof(void*));
  }
  signature.push_back(op->getName().getAsOpaquePointer());
  signature.push_back(op->getResult(0).getType().getAsOpaquePointer());
  for (mlir::Type type : op->getOperandTypes()) signature.push_back(type.getAsOpaquePointer());
  return signature;
}

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_OP_SIGNATURE_H_
