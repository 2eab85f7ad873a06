// Creates and registers the passes. passes.td says what each expects and guarantees.
#ifndef APCC_PASSES_PASSES_H_
#define APCC_PASSES_PASSES_H_

#include "ir/dialect/ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace apcc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/passes.h.inc"

}  // namespace apcc

#endif  // APCC_PASSES_PASSES_H_
